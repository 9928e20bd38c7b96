//! Reads YAML into a tree that keeps each value's line, and each scalar's text as it was written.
//!
//! The lines let an error point at its cause, and the text lets `010` or `no` reach a command line
//! unchanged. [`parse()`] builds a tree of [`Node`]s, and [`deserialize()`] fills a struct from it.

mod deserialize;
mod deserialize_error;
mod flow;
mod node;
mod parse;
mod syntax_errors;

pub use deserialize::deserialize;
pub use node::{Node, Pair, Value, parse_boolean};
pub use parse::parse;
