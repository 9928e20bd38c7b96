//! Divides a Python file into functions and top-level statements, each with a hash and with the
//! names that it mentions. `--affected` compares two versions of a file by these.
//!
//! `format` has the result. `statements` and `functions` read the file, `mentions` reads the code
//! inside them, and `locals` tells a function's own variables from the module's.

mod calls;
mod format;
mod functions;
mod imports;
mod locals;
mod mentions;
mod statements;
mod syntax_hash;
#[cfg(test)]
mod tests;
mod writes;

pub use format::{Definitions, Function, KeptState, Kind, Mention, Reference, Summary};
pub use functions::CACHING_WORDS;
pub use statements::read;
