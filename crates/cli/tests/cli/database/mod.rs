//! Compares TDB2 databases by what they hold. Their bytes differ, as ids depend on timing.

mod reader;

use std::collections::BTreeSet;
use std::path::Path;

use crate::harness::Dir;

/// All that a database holds apart from its ids, a fact to a line: its statements, on which all
/// indexes agree, its prefixes, the term that each hash finds, and its statistics.
pub fn contents(location: &Path) -> BTreeSet<String> {
    let reader::Database { statements, prefixes, hash_trees, stats } = reader::read(location);
    let mut lines: BTreeSet<_> = statements.iter().map(|quad| format!("{quad} .")).collect();
    lines.extend(prefixes.iter().map(|(name, iri)| format!("@prefix {name}: <{iri}> .")));
    for (tree, terms) in hash_trees.iter().enumerate() {
        lines.extend(terms.iter().map(|(hash, term)| format!("# {tree} {hash:032x} {term}")));
    }
    lines.extend(stats.lines().map(|line| format!("# {line}")));
    lines
}

#[track_caller]
fn assert_same(found: &BTreeSet<String>, expected: &BTreeSet<String>) {
    let (extra, missing) = (found.difference(expected).next(), expected.difference(found).next());
    assert!(found == expected, "the database has {extra:?} and lacks {missing:?}");
}

impl Dir {
    #[track_caller]
    pub fn same_database(&self, name: &str, reference: &str) {
        assert_same(&contents(&self.path(name)), &contents(&self.path(reference)));
    }

    /// Checks that a database has exactly the statements and prefixes of `text`, which has one to a
    /// line, spelt as [`contents`] spells them.
    #[track_caller]
    pub fn database_holds(&self, name: &str, text: &str) {
        let mut found = contents(&self.path(name));
        found.retain(|line| !line.starts_with('#'));
        assert_same(&found, &text.lines().map(str::to_owned).collect());
    }
}

#[test]
fn databases_whose_files_have_equal_lengths_are_told_apart() {
    let text = "@prefix a: <urn:a> .\n<urn:a> <urn:p> <urn:b> .\n";
    let others = [text.replace("a: ", "b: "), text.replace("<urn:p> <urn:b>", "<urn:b> <urn:p>")];
    let dir = Dir::with("0", text).and("1", &others[0]).and("2", &others[1]);
    dir.sh("for n in 0 1 2; do hashfold tdbload --jena 6.2 --syntax turtle --loc DB$n $n; done")
        .gives("");
    dir.database_holds("DB0", text);
    for other in ["DB1", "DB2"] {
        dir.same(&format!("cd {other}/*; wc -c *"), "cd DB0/*; wc -c *");
        assert_ne!(contents(&dir.path(other)), contents(&dir.path("DB0")));
    }
}
