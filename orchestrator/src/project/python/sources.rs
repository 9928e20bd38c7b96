//! What can be known of a suite's files without importing them.

use std::collections::BTreeMap;

use super::outline::Outline;
use crate::error::Diagnostic;

/// By suite, and by path under its root.
pub type Sources = BTreeMap<(String, String), Seen>;

#[derive(Debug)]
pub enum Seen {
    /// With the path that was probably meant.
    Missing(Option<String>),
    Folder,
    /// Not Python: a plugin makes its tests.
    Foreign,
    Unparsable(Diagnostic),
    Python {
        outline: Outline,
        /// A conftest above it makes or renames tests.
        hooked: bool,
    },
}
