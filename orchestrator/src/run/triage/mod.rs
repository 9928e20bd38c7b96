//! Finds out whose fault each red test is, by running it again here and on the base.
//!
//! 1. `red_stage.rs` reads the run, and `case.rs` opens an inquiry for each red test.
//! 2. `labelling.rs` makes the trials that `rules/` asks for, until each test has its label.
//! 3. With `--culprit`, `culprit.rs` searches the commits.
//!
//! `laboratory.rs` runs a trial in either checkout. `other_checkout.rs` makes the checkout of
//! another commit, and `new_code.rs` notices if its tests reach the user's code all the same.
//! `installed.rs` undoes what that checkout has installed into the user's Python.

mod caches;
mod cargo_builds;
mod case;
mod culprit;
mod differences;
mod installed;
mod labelling;
mod laboratory;
mod new_code;
mod other_checkout;
mod outside_work;
mod red_stage;
mod request;
mod rules;
mod traced_paths;
mod trial;

use self::laboratory::Laboratory;
pub use self::request::{DEFAULT_BUDGET, TriageRequest};
use crate::error::Result;
use crate::plan::format::rounded;
use crate::project::Project;
use crate::results::triage::{Triage, VERSION};

pub fn triage(project: &Project, request: &TriageRequest) -> Result<Triage> {
    let (stages, unreached) = red_stage::read_all(project, request)?;
    let mut cases = case::open_all(project, &stages, request);
    let mut laboratory = Laboratory::new(project, &stages, request);

    let mut result = labelling::label_all(&mut laboratory, &mut cases);
    if result.is_ok() && request.finds_commits {
        result = culprit::find_all(&mut laboratory, &mut cases);
    }
    laboratory.restore_environment();
    result?;

    Ok(Triage {
        version: VERSION,
        base: request.base.clone(),
        tests: case::diagnoses(&cases),
        unreached,
        runs: laboratory.runs,
        seconds: rounded(laboratory.elapsed().as_secs_f64()),
    })
}
