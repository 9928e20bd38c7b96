//! The classes and functions of a test file, and how far its text can be trusted to show them all.
//!
//! `scope.rs` reads them from the syntax tree. The other two files answer questions about them.

mod lookup;
mod redefinitions;
mod scope;

pub use lookup::{Lookup, Outline};
pub use redefinitions::redefinitions;
pub use scope::{Definition, Scope};
