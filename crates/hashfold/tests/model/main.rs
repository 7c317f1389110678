//! Compares every command with a small in-memory model, on seeded inputs and under seeded plans.
//!
//! It is one binary because linking is slow. `check`, `model`, `orders`, `setup`, `staged` and `texts` are the means;
//! each other module tests one subject.

mod check;
mod model;
mod orders;
mod setup;
mod staged;
mod texts;

mod cases;
mod columns;
mod commands;
mod faults;
mod filters;
mod formats;
mod gnu;
mod join;
mod json;
mod keys;
mod library;
mod pipes;
mod spilling;
mod strategies;
mod types;
