//! End-to-end tests: shell commands that run the real binary in a fresh folder.

mod budget;
mod cases;
mod compressed;
mod coreutils;
mod encodings;
mod failures;
mod formats;
mod harness;
mod keys;
mod output;
mod pipes;
mod saved_files;
mod stages;
mod tdbload;
mod terminal;
mod usage;
