//! The ledger: the machine's register of process trees, through which trees that have lost their
//! keeper are found and killed.
//!
//! Every tree has an id, which its processes inherit (`tree_id`). It also has a file in the lock
//! folder, which stays locked while its keeper or its ci-run lives (`entry`). If only the keeper
//! dies, ci-run kills the processes with that id (`kill`). If both die, the file is no longer
//! locked, and the next `sweep` kills them.

mod entry;
mod kill;
mod sweep;
mod tree_id;

pub use entry::{LedgerEntry, enclosing_claims};
pub use kill::{MAX_ORPHAN_GRACE, kill_by_environment, kill_tree_without_keeper};
pub use sweep::{kill_abandoned_trees, sweep};
pub use tree_id::TreeId;
