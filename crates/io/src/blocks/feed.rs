use std::ops::Range;

use super::Spool;
use crate::InputSet;
use crate::bytes::Access;

/// What a pass reads.
#[derive(Clone)]
pub enum Feed<'a> {
    Inputs(Range<usize>),
    /// About `bytes` from all over some regular files.
    Sample {
        inputs: Range<usize>,
        bytes: u64,
    },
    Spool(&'a Spool),
}

impl Feed<'_> {
    pub fn inputs(&self) -> Range<usize> {
        match self {
            Feed::Inputs(inputs) | Feed::Sample { inputs, .. } => inputs.clone(),
            Feed::Spool(spool) => spool.inputs(),
        }
    }

    pub fn stored_bytes(&self, input_set: &InputSet<'_>) -> Option<u64> {
        match self {
            Feed::Inputs(inputs) => input_set.stored_bytes(inputs.clone()),
            Feed::Sample { bytes, .. } => Some(*bytes),
            Feed::Spool(spool) => Some(spool.bytes()),
        }
    }

    /// The most that an ordered pass borrows from the pages' share, to read later inputs ahead.
    pub fn read_ahead_bytes(&self, input_set: &InputSet<'_>) -> usize {
        let Feed::Inputs(inputs) = self else { return 0 };
        let is_compressed =
            |input: usize| matches!(input_set.pins[input].access, Access::Compressed(_));
        match input_set.decoders.count > 1 && inputs.clone().skip(1).any(is_compressed) {
            true => input_set.context.plan.held_bytes / 3,
            false => 0,
        }
    }
}
