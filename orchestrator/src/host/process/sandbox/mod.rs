//! The Linux namespaces that a part's process trees share under `isolate:`.
//!
//! A helper process creates the namespaces (`helper_process`), and lives as long as ci-run or one
//! of the keepers does. It is init of the PID namespace, so when it exits the kernel kills all that
//! is inside. ci-run holds the namespaces through a [`Sandbox`] (`handle`), and each keeper joins
//! them through an [`Entrance`] (`entrance`).

mod entrance;
mod handle;
mod helper_process;

pub use entrance::Entrance;
pub use handle::Sandbox;
pub use helper_process::{Isolation, MODE, main};
