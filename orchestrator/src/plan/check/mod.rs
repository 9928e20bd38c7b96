//! The logic of `ci-run check` and `ci-run which`: compares lists, waivers and stages with the
//! tests that exist.
//!
//! `check` takes a `CheckInput` and returns findings, in three groups:
//!
//! - `lists/` needs nothing but the lists, the waivers and the stages.
//! - `source_text/` also needs the text of the test files. `check --static` stops here.
//! - `collected/` needs the tests that the runners have collected.
//!
//! This folder is pure. `run/inspect/` loads the project, reads the files, collects the tests and
//! calls these modules, so start reading there.

pub mod collected;
pub mod finding;
pub mod input;
pub mod lists;
mod overruns;
pub mod report;
pub mod source_text;
pub mod which;
