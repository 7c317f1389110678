//! Runs a command in one process, or as stages of independent tasks under any scheduler.
//!
//! A command is written once, as its stages in order, and passes data between them through an
//! [`Exchange`]. In one process every stage runs, and the data stays where it is. On a cluster the
//! [`JobPlan`] lies in a work folder that all machines reach. Each [`Task`] runs one stage, reads
//! its share of the earlier tasks' shuffle files there, and leaves one of its own.
//!
//! This crate is a part of `hashfold`, and promises no stable interface of its own.

#![forbid(unsafe_code)]

mod exchange;
mod folders;
mod output;
mod plan;
mod planner;
mod rejects;
mod shuffle_file;
mod split;
mod task;

pub use exchange::{Channel, Exchange, SPLIT_SHIFT};
pub use folders::clean;
pub use output::Manifest;
pub use plan::{JobPlan, Stage};
pub use planner::{Planner, Staged};
pub use split::{InputSlice, Splitting};
pub use task::Task;
