//! What a decision must know of the files as they are now.

use std::sync::Arc;

use super::record::Aspect;
use crate::project::python::definitions::Definitions;

/// The state of a path at which there is nothing.
pub const ABSENT: &str = "absent";

/// Paths are as in a record.
pub trait Checkout {
    /// A text that changes whenever this aspect of the path does.
    fn state(&self, aspect: Aspect, path: &str) -> String;

    /// The definitions of each file, or `None` for one that is gone or cannot be analysed.
    fn definitions(&self, paths: &[&str]) -> Vec<Option<Arc<Definitions>>>;

    /// Whether the file holds the text, in any case.
    fn holds_text(&self, path: &str, lowercase_text: &str) -> bool;

    /// The first of these environment variables whose name is in the file.
    fn variable_named_in<'v>(&self, path: &str, variables: &[&'v str]) -> Option<&'v str>;
}
