//! Starts commands so that nothing they start can outlive them. Start reading in [`tree`].
//!
//! A *tree* is a command's first process, its *leader*, together with all of its descendants.
//! Three mechanisms make sure that a tree is killed, each covering for the one before it:
//!
//! 1. A [`keeper`] process stands between ci-run and the leader. It kills the tree when the leader
//!    exits, when ci-run asks it to, and when ci-run dies.
//! 2. If the keeper is killed, ci-run finds the tree's processes by an id that they inherit, and
//!    kills them itself.
//! 3. If both are killed, the tree's entry in the [`ledger`] is no longer locked, and the next
//!    sweep kills the processes.
//!
//! Keepers and other helper processes do not write the debug log, because their stderr is a test's
//! output. Only ci-run's side logs.

mod exit;
pub mod foreground;
pub mod helper;
pub mod info;
pub mod keeper;
pub mod ledger;
pub mod log;
pub mod open_files;
pub mod sandbox;
mod scan;
pub mod snapshot;
mod spec;
pub mod trace;
pub mod tree;
