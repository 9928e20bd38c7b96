//! Writes what the sibling folders render: to a run's folder (`files`), to stderr during a run
//! (`progress`), and to GitHub Actions (`github`).

pub mod files;
pub mod github;
pub mod progress;
mod terminal;
