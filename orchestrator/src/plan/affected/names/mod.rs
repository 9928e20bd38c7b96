//! Follows names through a project's Python files, to find how far an edit reaches.
//!
//! `modules` resolves each mention of a name to *keys*. `edits` compares two versions of a file,
//! `effects` and `loaded` say what a statement does beyond binding its names, and `reach` spreads
//! the changed keys to all that mentions them. `libraries` lists what is known of installed code.

mod edit_rules;
mod edits;
mod effects;
mod libraries;
mod loaded;
mod modules;
mod reach;
mod writes;

pub use modules::{Key, ModuleFile, Modules};
pub use reach::{Cause, Reach};
