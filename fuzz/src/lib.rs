//! A module for each fuzz target. Its `check` panics if hashfold mishandles some bytes.

pub mod compressed;
pub mod json;
pub mod lines;
pub mod rdf;
pub mod stored;
pub mod table;
pub mod types;

#[allow(dead_code, reason = "the model tests use the rest")]
#[path = "../../crates/hashfold/tests/model"]
mod means {
    pub mod check;
    pub mod model;
    pub mod setup;
    pub mod staged;
    pub mod texts;
}

use fastrand::Rng;
use hashfold::{Error, ErrorKind};

use means::{check, model, setup, staged, texts};
use setup::Setup;

pub type Check = fn(&mut Rng, &[u8]);

/// The first two bytes seed the choice of command, options and plan.
pub fn run(check: Check, data: &[u8]) {
    if let Some((&seed, bytes)) = data.split_first_chunk() {
        check(&mut Rng::with_seed(u16::from_le_bytes(seed).into()), bytes);
    }
}

/// A plan with tiny blocks, under which everything spills. More threads would only slow the search.
fn tight_setup(rng: &mut Rng, input_bytes: usize) -> Setup {
    Setup { threads: 1 + usize::from(rng.u8(..16) == 0), ..Setup::tight(rng, input_bytes) }
}

#[track_caller]
fn assert_refusal(error: &Error, reasons: &[&str]) {
    let has_reason = reasons.iter().any(|reason| error.to_string().contains(reason));
    assert!(error.kind() == ErrorKind::Input && has_reason, "{error}");
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_seeds_pass_under_many_choices() {
        let checks: [(_, Check); 7] = [
            ("compressed", compressed::check),
            ("json", json::check),
            ("lines", lines::check),
            ("rdf", rdf::check),
            ("stored", stored::check),
            ("table", table::check),
            ("types", types::check),
        ];
        for (target, check) in checks {
            for entry in fs::read_dir(format!("seeds/{target}")).unwrap() {
                let data = fs::read(entry.unwrap().path()).unwrap();
                run(check, &data);
                (0..24).for_each(|seed| check(&mut Rng::with_seed(seed), &data[2..]));
            }
        }
    }
}
