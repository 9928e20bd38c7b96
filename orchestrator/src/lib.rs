//! Orchestrates and shards tests for GPU CI. The command line is the interface;
//! `docs/architecture.md` is the map.

#[cfg(not(target_os = "linux"))]
compile_error!("ci-run needs Linux: it ends process trees through subreapers and /proc");

mod bot;
mod cli;
mod error;
mod host;
mod pipeline;
mod plan;
mod project;
mod results;
mod run;
mod runners;

pub use crate::cli::main;

/// The parsers that `fuzz/` feeds. Nothing else uses this crate as a library.
#[cfg(feature = "fuzzing")]
pub mod parsers {
    pub use crate::error::Diagnostic;
    pub use crate::project::lists::entry::Entry;
    pub use crate::project::lists::waivers::Waivers;
    pub use crate::project::python::registration::read as read_registrations;
    pub use crate::project::syntax::selector::Selector;
    pub use crate::project::syntax::source::Source;
}
