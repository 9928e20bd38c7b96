//! Divides tests among parts so that the longest part is as short as possible.
//!
//! # The problem
//!
//! An *item* is a test, or a tie of tests that cannot be separated. Each item belongs to some
//! *groups*, such as its file, its class and its servers. A part pays the set-up time of a group
//! once, however many items of that group it holds. The *length* of a part is the time of its
//! items plus the set-up time of their groups. Minimising the greatest length (the makespan) is
//! NP-hard, so the algorithm is a heuristic.
//!
//! # The algorithm
//!
//! 1. **Lower bound** (`lower_bound`). Compute a length that no plan can beat. The search for a
//!    shorter plan stops as soon as it comes within a small tolerance of that length.
//! 2. **Trees** (`nesting`, `node`). Nest the items by their groups, so that a whole group can be
//!    placed in one step. Groups may overlap, so up to three nestings are tried.
//! 3. **Bin packing** (`pack`). Given a capacity, fill one part after another from a tree, largest
//!    subtree first, and split a group only where necessary. The last part takes all that is left.
//! 4. **Binary search** (`search`). Find the smallest capacity at which the last part does not
//!    overflow. The best packing seen on the way is the starting plan.
//! 5. **Local search** (`search`). Repeatedly pick two to four parts at random, pack their items
//!    again with random variations, and keep the result if it is better. A first phase shortens the
//!    longest part. A second phase reduces repeated set-up and evens out the other parts. If the
//!    classic longest-first schedule (`greedy`) beats the first phase, the search goes on from it.
//!
//! These steps run in two *rounds* (`solve`, `round`). The first places the items with a recorded
//! time, and the second adds those whose time is a guess. Adding a new test therefore never moves a
//! recorded one.
//!
//! # Determinism
//!
//! Machines that plan the same stage must arrive at the same plan without communicating. Effort is
//! therefore counted in steps and not by a clock, the random generator has a fixed seed, and floats
//! go through only `+ - * /` and rounding. Any change to an iteration order, a tie-break, a step
//! count, the sequence of random draws or the order of a floating-point sum changes plans.

mod greedy;
mod lower_bound;
mod nesting;
mod node;
mod objective;
mod pack;
mod part_builder;
mod random;
mod round;
mod search;
mod solve;
#[cfg(test)]
mod tests;
mod workload;

pub use solve::MAX_PARTS;
pub use workload::{GroupTable, ItemIndex, WorkItem, Workload};
