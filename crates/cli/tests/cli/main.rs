//! End-to-end tests: shell commands that run the real binary in a fresh folder.

mod budget;
mod cases;
mod closed;
mod compressed;
mod coreutils;
mod database;
mod encodings;
mod failures;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod faults;
mod formats;
mod gnu_sort;
mod harness;
mod headers;
mod joins;
mod json;
mod keys;
#[cfg(target_os = "linux")]
mod limits;
mod output;
mod pipes;
mod rejects;
#[cfg(target_os = "linux")]
mod resident;
mod saved_files;
mod schemes;
mod staged_reading;
mod stages;
mod tables;
mod tdbload;
mod terminal;
mod types;
mod unsupported;
mod usage;
