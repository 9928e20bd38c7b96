//! Test lists and waivers: their syntax, and the rules by which a stage selects from them.
//!
//! Start with [`test_db`]. A list holds blocks, each with a [`condition`] on a stage's [`facts`],
//! and with entries. An [`entry`] is one line, and the lines of the [`waivers`] file have the same
//! syntax.

pub mod condition;
pub mod entry;
pub mod facts;
mod mako;
mod registered;
pub mod test_db;
pub mod waivers;
