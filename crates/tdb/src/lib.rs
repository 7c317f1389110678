//! Writes an Apache Jena TDB2 database from RDF, with no lookup or insert anywhere.
//!
//! 1. **Parse.** Each statement is stored with a slot for each term. The first slot of each term
//!    in a stretch of statements goes to the hash fold, with its position.
//! 2. **Number.** Each partition's terms are appended to the term file. Where a term lands is its
//!    id, which goes back to its positions, and with its MD5 into the hash tree's sort.
//! 3. **Resolve.** The ids, sorted by position, fill the slots. Each index sorts the tuples.
//! 4. **Pack.** Each sorted stream is written as a B+tree, from the bottom up.
//!
//! This crate is a part of `hashfold`, and promises no stable interface of its own.

#![forbid(unsafe_code)]

mod dictionary;
mod jena;
mod load;
mod pack;
mod parse;
mod report;
mod stages;
mod store;
mod terms;
mod tuples;

pub use jena::Jena;
pub use load::Load;
pub use parse::RdfSyntax;
#[cfg(feature = "fuzzing")]
pub use parse::check_fast_parser;
pub use report::Report;
