//! Gives one running command the exclusive use of a folder of results.
//!
//! The earlier results in the folder are set aside at once, so that they cannot be mistaken for
//! this command's even if it is killed. They are deleted once the command's input is known to be
//! valid, and are restored if it is not. Start with `guard`.

mod contents;
mod guard;
mod lock;

pub use contents::Contents;
pub use guard::Claim;
