//! Test lists, which TensorRT-LLM keeps in a folder named `test-db`.
//!
//! `lists` has the data and selects a stage's entries from it. `read` parses the files.

mod lists;
mod read;
#[cfg(test)]
mod tests;

pub use lists::{Block, Context, Lists, select};
