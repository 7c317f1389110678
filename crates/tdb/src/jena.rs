use std::fmt::{self, Display};
use std::str::FromStr;

/// The release that will open the database. Releases spell some terms differently before they
/// hash or inline them, and a database does not record which rules it was written by.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub struct Jena(u16, u16);

impl Jena {
    const OLDEST: Jena = Jena(4, 5);
    pub(crate) const NEWEST: Jena = Jena(6, 2);

    pub const HOW_TO_FIND: &str =
        "`tdb2.tdbloader --version` shows it, as does the name of jena-tdb2-VERSION.jar";

    pub(crate) fn normalises_language_tags(self) -> bool {
        self >= Jena(5, 0)
    }

    pub(crate) fn escapes_iris_in_triple_terms(self) -> bool {
        self >= Jena(5, 0)
    }

    pub(crate) fn reads_plus_inf(self) -> bool {
        self >= Jena(5, 1)
    }

    pub(crate) fn abbreviates_in_triple_terms(self) -> bool {
        self < Jena(5, 3)
    }

    /// Earlier releases have RDF-star's quoted triples in place of triple terms, and no directions.
    pub(crate) fn has_rdf_12(self) -> bool {
        self >= Jena(5, 4)
    }

    /// Earlier releases choose a subtag's case by its length alone.
    pub(crate) fn parses_language_tags(self) -> bool {
        self >= Jena(5, 4)
    }

    /// Jena 5.4 cannot parse a private tag with a digit, nor subtags after a long language.
    pub(crate) fn parses_rare_language_tags(self) -> bool {
        self >= Jena(5, 5)
    }

    /// Jena 6 resolves a few odd IRIs differently from earlier releases.
    pub(crate) fn has_new_iri_parser(self) -> bool {
        self >= Jena(6, 0)
    }

    pub(crate) fn normalises_decimals(self) -> bool {
        self >= Jena(6, 0)
    }
}

impl FromStr for Jena {
    type Err = String;

    fn from_str(text: &str) -> Result<Jena, String> {
        let mut numbers = text.split(['.', '-']).map(str::parse);
        let (Some(Ok(major)), Some(Ok(minor))) = (numbers.next(), numbers.next()) else {
            return Err(format!("expected a release such as 5.6 or 6.2.0; {}", Jena::HOW_TO_FIND));
        };
        match Jena(major, minor) {
            jena if (Jena::OLDEST..=Jena::NEWEST).contains(&jena) => Ok(jena),
            _ => Err(format!(
                "the encodings of releases {} to {} are known, and no others",
                Jena::OLDEST,
                Jena::NEWEST
            )),
        }
    }
}

impl Display for Jena {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.0, self.1)
    }
}
