//! Carries a run out: set-up, collection, and the loop that does what the scheduler asks.

mod collect;
mod command;
mod conductor;
mod diagnose;
pub mod execute;
pub mod folder;
mod gate;
mod hardware;
mod journals;
mod leaks;
mod link;
mod output;
mod part;
pub mod prepare;
mod profiles;
mod replies;
pub mod session;
mod shell;
mod strays;
pub mod survey;
mod variables;
mod workload;
