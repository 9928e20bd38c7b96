//! The names of the store's prefixes.
//!
//! ```text
//! v1/trusted/KIND/...    written by code that is not a pull request's
//! v1/pulls/N/KIND/...    written by the code of pull request N
//! ```

/// A layout that this release could misread gets another prefix, which this release never lists.
pub const VERSION: &str = "v1";
pub const TRUSTED: &str = "trusted";
pub const PULLS: &str = "pulls";

pub const RUNS: &str = "runs";
pub const RESULTS: &str = "results";
pub const PASSES: &str = "passes";
pub const USES: &str = "uses";
pub const HISTORY: &str = "history";
pub const DURATIONS: &str = "durations";
/// The prefix under [`DURATIONS`] with the measurements, which compaction bounds in place of retention.
pub const MEASURED: &str = "measured";
/// The short-lived objects with which ci-run tries out the store, and the time of its last clean-up.
pub const UPKEEP: &str = "upkeep";

/// Every kind of object that ci-run writes. Retention removes nothing else.
pub const KINDS: [&str; 7] = [USES, RUNS, RESULTS, UPKEEP, PASSES, HISTORY, DURATIONS];

/// The ending of an object under [`PASSES`] that holds passes, and not failures.
pub const PASSED: &str = "passed";

pub fn holds_passes(key: &str) -> bool {
    key.rsplit_once('.')
        .is_some_and(|(_, ending)| ending == PASSED)
}
