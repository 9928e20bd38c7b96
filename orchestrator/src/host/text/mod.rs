//! Decodes the text of files, and formats text for people. This folder is pure.

mod decoding;
mod display;

pub use decoding::decode;
pub use display::{
    counted, human_duration, one_line, printable, quote_lines, reason_suffix, shell_quote,
    shortened,
};
