//! A job as stages of independent tasks, which any scheduler can run.
//!
//! The [`JobPlan`] lies in a work folder that all machines reach. Each task reads its split of the
//! inputs, or a [`KeyRange`] of the runs that the tasks before it left there, and leaves one
//! [run](run) of its own. A run is sorted, so its bytes depend on no thread or machine.
//!
//! This crate is a part of `hashfold`, and promises no stable interface of its own.

#![forbid(unsafe_code)]

mod clean;
mod output;
mod plan;
mod range;
mod rejects;
pub mod run;
mod split;
mod task;

pub use clean::clean;
pub use output::Manifest;
pub use plan::{JobPlan, Stage};
pub use range::{HASHED, KeyRange};
pub use split::{InputSlice, Splitting};
pub use task::{Task, each_record};
