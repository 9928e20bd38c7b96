//! The parts of a selector's syntax that also apply to test ids.

pub use crate::project::syntax::selector::path_of;
