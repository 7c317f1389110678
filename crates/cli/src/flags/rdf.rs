//! The command that loads RDF.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueHint};
use hashfold::{Error, Result};
use hashfold_tdb::{Jena, Load, RdfSyntax};

use super::ResourceFlags;
use super::given_once::keep_values;

pub const EXAMPLES: &str = "\
Examples:
  hashfold tdbload --jena 5.6 --loc DB dump.nt.gz
  hashfold tdbload --jena 6.2 --loc DB --graph urn:shop shop.ttl
  curl -s URL | hashfold tdbload --jena 6.2 --loc DB --syntax nquads --rejects bad.txt";

#[derive(Args)]
pub struct TdbFlags {
    /// N-Triples (.nt), N-Quads (.nq), Turtle (.ttl) or TriG (.trig), compressed or not
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<OsString>,
    /// The database's folder, which must be new or empty
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub loc: PathBuf,
    #[command(flatten)]
    pub rdf: RdfFlags,
    #[command(flatten)]
    pub resources: ResourceFlags,
}

#[derive(Args)]
#[command(mut_args(keep_values))]
pub struct RdfFlags {
    /// The release of Jena that will open the database, from 4.5 to 6.2 [required]
    #[arg(long, value_name = "VERSION")]
    jena: Option<Jena>,
    /// ntriples, nquads, turtle or trig [default: as each file's name says]
    #[arg(long, value_name = "NAME")]
    syntax: Option<RdfSyntax>,
    /// What relative IRIs in Turtle and TriG are resolved against [default: the file's own IRI]
    #[arg(long, value_name = "IRI")]
    base: Option<String>,
    /// The graph for statements that name none [default: the default graph]
    #[arg(long, value_name = "IRI")]
    graph: Option<String>,
    /// Refuse all that the W3C's grammars do
    #[arg(long, overrides_with = "lenient")]
    strict: bool,
    /// Load and count the malformed terms that Jena only warns about [default]
    #[arg(long, overrides_with = "strict")]
    lenient: bool,
    /// Drop malformed lines of N-Triples and N-Quads, and say how many there were
    #[arg(long)]
    skip_bad: bool,
    /// As --skip-bad, and write each such line to FILE, with its place and the reason
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    rejects: Option<PathBuf>,
}

impl RdfFlags {
    pub fn load(&self) -> Result<Load> {
        let why = "releases encode terms differently, and a wrong guess would make lookups miss";
        let jena = self.jena.ok_or_else(|| {
            Error::usage(format_args!(
                "--jena VERSION is required, as {why}; {}",
                Jena::HOW_TO_FIND
            ))
        })?;
        let (syntax, base, graph) = (self.syntax, self.base.clone(), self.graph.clone());
        let (strict, skip_bad, rejects) = (self.strict, self.skip_bad, self.rejects.clone());
        Ok(Load { jena, syntax, base, graph, strict, skip_bad, rejects })
    }
}
