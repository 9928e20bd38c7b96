//! The result of drafting a project file.

/// The text of a new project file, and what to tell the user about it.
pub struct Draft {
    /// The layout that was detected, such as "a pytest project".
    pub layout_name: &'static str,
    pub text: String,
    /// Commands for the user to try, in order.
    pub next_commands: Vec<String>,
}
