//! Finds each record's key.

mod builder;
mod counted;
mod fields;
mod filter;
mod gain;
mod gnu;
pub(crate) mod json;
mod lookalike;
mod lower_case;
mod parts;
mod places;
mod reader;
mod regex;
mod selector;
mod span;
mod tally;
mod typing;
mod weight;

pub(crate) use gain::{Gain, GainForm};
pub(crate) use parts::{KeyEncoding, KeyPart};
pub(crate) use places::{Place, each_place_batch, lines_before};
pub(crate) use reader::{KeyReader, Keyed};
pub(crate) use selector::Selector;
pub(crate) use tally::{Presence, Tally};

use selector::{Finder, Payload};
use span::{Coding, Span};
