//! Writes an Apache Jena TDB2 database from RDF, with no lookup or insert anywhere.
//!
//! 1. **Scatter** parses. Each statement is stored with a slot for each term. The first slot of each
//!    term in a segment of statements goes to the hash fold, with its position.
//! 2. **Fold** appends each partition's terms to the term file. Where a term lands is its id, which
//!    goes back to its positions, and with its MD5 into the hash tree's sort.
//! 3. **Resolve** fills the slots with the ids, sorted by position. Each index sorts the tuples.
//! 4. **Pack** merges each sort into records.
//! 5. **Commit** writes those as B+trees, from the bottom up.
//!
//! This crate is a part of `hashfold`, and promises no stable interface of its own.

#![forbid(unsafe_code)]

mod dictionary;
mod jena;
mod load;
mod pack;
mod parse;
mod report;
mod spec;
mod steps;
mod store;
mod terms;
mod tuples;

pub use jena::Jena;
pub use load::Load;
pub use parse::RdfSyntax;
#[cfg(feature = "fuzzing")]
pub use parse::check_fast_parser;
pub use report::Report;
pub use spec::LoadSpec;
