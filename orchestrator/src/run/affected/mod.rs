//! `--affected` in a run: `choose` asks the records before the plan is made, and `store_uses` adds
//! the run's own afterwards. `conditions` has what holds for all tests of a run.

mod choose;
mod conditions;
mod store_uses;

pub use store_uses::store_failures;
