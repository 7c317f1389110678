use hashfold_io::text::{count_notices, shown_name};

use crate::parse::Counts;

/// What a load did.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub input_bytes: u64,
    pub spilled_bytes: u64,
    /// The most workers that ran at once.
    pub threads: u64,
    /// The statements that were read, with their repeats.
    pub statements: u64,
    /// The distinct statements in the default graph, and in the named ones.
    pub triples: u64,
    pub quads: u64,
    /// The terms that are not inlined.
    pub terms: u64,
    /// The literals that Jena's own loader would have changed.
    pub kept_exact: u64,
    pub bad_lines: u64,
    /// The places that the W3C's grammars forbid, and that were loaded as by Jena.
    pub warnings: u64,
    /// The inputs without any statement, and the name of the first.
    pub empty_inputs: u64,
    first_empty_input: Option<String>,
}

impl Report {
    pub(crate) fn add(&mut self, counts: Counts) {
        self.input_bytes += counts.input_bytes;
        self.statements += counts.statements();
        self.bad_lines += counts.bad_lines;
        self.warnings += counts.warnings;
    }

    pub(crate) fn add_empty_input(&mut self, name: &[u8]) {
        self.empty_inputs += 1;
        self.first_empty_input.get_or_insert_with(|| shown_name(name));
    }

    /// The figures of the data, by their names in `--stats`.
    pub fn figures(&self) -> [(&'static str, u64); 8] {
        [
            ("records", self.statements),
            ("bad_records", self.bad_lines),
            ("warnings", self.warnings),
            ("triples", self.triples),
            ("quads", self.quads),
            ("terms", self.terms),
            ("kept_exact", self.kept_exact),
            ("input_bytes", self.input_bytes),
        ]
    }

    /// What a user should be told, a line each.
    pub fn notices(&self) -> impl Iterator<Item = String> {
        let counted = [
            (self.bad_lines, "malformed line was skipped", "malformed lines were skipped"),
            (
                self.warnings,
                "irregular term was loaded, as Jena's loader would; --strict shows it",
                "irregular terms were loaded, as Jena's loader would; --strict shows the first",
            ),
            (
                self.kept_exact,
                "literal that Jena's own loader would change was kept exact",
                "literals that Jena's own loader would change were kept exact",
            ),
        ];
        count_notices(counted).chain(self.empty_input_notice())
    }

    fn empty_input_notice(&self) -> Option<String> {
        let first = self.first_empty_input.as_ref()?;
        let which = match self.empty_inputs - 1 {
            0 => format!("{first} has"),
            1 => format!("{first} and 1 other input have"),
            others => format!("{first} and {others} other inputs have"),
        };
        let outcome = if self.statements == 0 { ", so the database is empty" } else { "" };
        Some(format!("{which} no statements{outcome}"))
    }
}
