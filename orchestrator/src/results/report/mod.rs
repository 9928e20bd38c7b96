//! What people and CI systems read. Only `files`, `gather`, `github` and `progress` touch the disk or the terminal.

mod annotations;
mod files;
mod finding;
pub mod github;
pub mod history;
pub mod html;
mod junit;
pub mod markdown;
pub mod overview;
pub mod perf;
pub mod pipeline;
pub mod progress;
mod summary;
#[cfg(test)]
mod tests;
pub mod text;

pub use files::{summary, write, write_json, write_judged, write_pipeline_page};
pub use progress::Progress;
pub use summary::{parts_to_repeat, totals};
pub use text::{one_line, quoted};

use super::journal::span::Span;

/// Gives the text of a span in a part's folder, or in the run's own folder where there is no part.
type Logs<'a> = &'a dyn Fn(Option<&str>, &Span) -> String;
