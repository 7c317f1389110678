//! A load's settings, and the budget that they leave.

use std::path::PathBuf;
use std::sync::Arc;

use hashfold_engine::{Context, Plan};
use hashfold_io::malformed::OnMalformed;
use hashfold_io::records::Syntax;
use hashfold_io::{Error, InputSet, Inputs, Resources, Result, Size};
use serde::{Deserialize, Serialize};

use crate::parse::{UNION_GRAPH, resolve_alone};
use crate::{Jena, RdfSyntax};

const LEAST_MEMORY: usize = 32 << 20;
/// For the buffers of the files that are being written, and the statistics.
const WRITING_BYTES: usize = 3 << 20;

/// How RDF is to be loaded.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load {
    pub jena: Jena,
    /// The syntax of all inputs. By default each one's name tells.
    pub syntax: Option<RdfSyntax>,
    /// What relative IRIs in Turtle and TriG are resolved against. By default each file's own.
    pub base: Option<String>,
    /// The graph for statements that name none.
    pub graph: Option<String>,
    /// True to refuse all that the W3C's grammars do, and not only what Jena does.
    pub strict: bool,
    /// True to go on past a line of N-Triples or N-Quads that has a fault.
    pub skip_bad: bool,
    /// The file for such lines. It implies `skip_bad`.
    pub rejects: Option<PathBuf>,
}

impl Load {
    pub fn new(jena: Jena) -> Load {
        Load {
            jena,
            syntax: None,
            base: None,
            graph: None,
            strict: false,
            skip_bad: false,
            rejects: None,
        }
    }

    pub(crate) fn open<'a>(
        &self,
        resources: &Resources,
        inputs: Inputs<'a>,
    ) -> Result<InputSet<'a>> {
        for (flag, iri) in [("--base", &self.base), ("--graph", &self.graph)] {
            if let Some(Err(error)) = iri.as_ref().map(|iri| resolve_alone(iri, self.jena)) {
                return Err(Error::usage(format_args!("{flag} takes an absolute IRI: {error}")));
            }
        }
        if self.graph.as_deref() == Some(UNION_GRAPH) {
            return Err(Error::usage(format_args!(
                "--graph cannot be {UNION_GRAPH}, which is Jena's name for the union of all graphs"
            )));
        }
        let memory = resources.memory.unwrap_or_else(|| resources.budget().max(LEAST_MEMORY));
        if memory < LEAST_MEMORY {
            return Err(Error::usage(format_args!(
                "this budget is too small; tdbload needs --memory {}",
                Size(LEAST_MEMORY)
            )));
        }
        let on_malformed = OnMalformed::new(self.skip_bad, self.rejects.is_some());
        let resources = Resources { memory: Some(memory), names_flags: true, ..resources.clone() };
        let syntax = Syntax { on_malformed, ..Syntax::default() };
        InputSet::open(&resources, reserved_bytes(memory), syntax, inputs)
    }

    pub(crate) fn context(&self, resources: &Resources) -> Result<Arc<Context>> {
        resources.context(reserved_bytes(resources.budget()))
    }
}

/// The library's parser has copies of a long record beside ours. The prefixes share this room.
fn reserved_bytes(memory: usize) -> usize {
    2 * (memory / Plan::RECORD_SHARE).min(Plan::RECORD_LIMIT) + WRITING_BYTES
}
