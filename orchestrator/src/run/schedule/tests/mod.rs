//! The scheduler's tests.
//!
//! `lifecycle`, `failures` and `take_over` hold single cases, most of them written as a `script` of
//! events and the effects that each must have. `properties` and `packing` check whole runs on a
//! `simulator`, where a seed decides what goes wrong. `shared_run` does the same for several jobs
//! and their store.

mod failures;
mod lifecycle;
mod other_jobs;
mod packing;
mod properties;
mod random;
mod script;
mod shared_run;
mod simulator;
mod take_over;
mod workloads;
