//! Decodes the text of files, and formats text for people. This folder is pure.

mod decoding;
mod display;
mod live_lines;

pub use decoding::decode;
pub use display::{
    counted, human_duration, inert_line, one_line, printable, quote_lines, reason_suffix,
    shell_quote, shortened,
};
pub use live_lines::LiveLines;
