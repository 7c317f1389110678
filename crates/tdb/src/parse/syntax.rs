use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RdfSyntax {
    NTriples,
    NQuads,
    Turtle,
    TriG,
}

impl FromStr for RdfSyntax {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<RdfSyntax, Self::Err> {
        match &*name.to_ascii_lowercase().replace('-', "") {
            "nt" | "ntriples" => Ok(RdfSyntax::NTriples),
            "nq" | "nquads" => Ok(RdfSyntax::NQuads),
            "ttl" | "turtle" => Ok(RdfSyntax::Turtle),
            "trig" => Ok(RdfSyntax::TriG),
            _ => Err("expected ntriples, nquads, turtle or trig"),
        }
    }
}

impl Display for RdfSyntax {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            RdfSyntax::NTriples => "N-Triples",
            RdfSyntax::NQuads => "N-Quads",
            RdfSyntax::Turtle => "Turtle",
            RdfSyntax::TriG => "TriG",
        })
    }
}

impl RdfSyntax {
    /// By a file's extension, under that of any compression.
    pub fn of_name(name: &[u8]) -> Option<RdfSyntax> {
        extension(name)?.parse().ok()
    }

    /// True if each line stands alone, so that a file can be split.
    pub fn is_line_based(self) -> bool {
        matches!(self, RdfSyntax::NTriples | RdfSyntax::NQuads)
    }
}

/// In lower case, and under that of any compression.
pub(super) fn extension(name: &[u8]) -> Option<String> {
    let name = String::from_utf8_lossy(name).to_ascii_lowercase();
    let plain =
        [".gz", ".zst", ".bz2", ".xz", ".lz4"].iter().find_map(|suffix| name.strip_suffix(suffix));
    Some(plain.unwrap_or(&name).rsplit_once('.')?.1.into())
}
