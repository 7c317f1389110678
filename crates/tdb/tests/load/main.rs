//! Loads RDF and reads the database back. `scripts/check-jena` does so with Jena itself.

mod advice;
mod faults;
mod harness;
mod iris;
mod leniency;
mod model;
mod reader;
mod syntaxes;
mod w3c;
