//! How the renderers get the text of logs without opening files themselves.

use crate::results::journal::span::Span;

/// Returns the text of a span of a log. The first argument names the part whose folder holds the
/// log, or is `None` for a log in the run's own folder.
pub type LogReader<'a> = &'a dyn Fn(Option<&str>, &Span) -> String;
