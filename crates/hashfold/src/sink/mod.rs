//! Where results go: the rows of a [`Ranking`], and the records that the other commands write.

mod array;
mod format;
mod ranking;
mod records;

pub use format::Format;
pub(crate) use ranking::{Counts, RankedPart};
pub use ranking::{RankOrder, Ranking, Row, Rows};
pub use records::{EachRecord, RecordOutput};
pub(crate) use records::{RecordEncoding, RecordSink, TurnSink};
