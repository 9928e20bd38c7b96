//! Renders results in GitHub's two kinds of markup: Markdown, for step summaries and the bot's
//! comments, and annotations. Both show the same list, which `finding` makes. Nothing here reads or
//! writes a file.

pub mod annotations;
mod code;
pub mod finding;
pub mod markdown;
pub mod traceback;
