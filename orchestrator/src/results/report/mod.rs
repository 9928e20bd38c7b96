//! Shows results to people and to CI systems.
//!
//! Each kind of output has a folder that only renders text: `console`, `junit`, `markup` (for
//! GitHub) and `html`. Only `output` touches files, the environment or the terminal. Start at
//! `output/files.rs`, which writes the reports of a run.

mod console;
pub mod html;
mod junit;
mod logs;
mod markup;
mod output;
mod repro;
#[cfg(test)]
mod samples;

pub use self::console::board::AttemptLine;
pub use self::console::summary::ShownCauses;
pub use self::console::totals::totals;
pub use self::console::{history, overview, perf, pipeline, triage};
pub use markup::markdown;
pub use output::files::{
    pipeline_summary, summary, summary_after, write, write_json, write_pipeline_page,
    write_with_sources,
};
pub use output::github;
pub use output::progress::Progress;
pub use repro::parts_to_repeat;
