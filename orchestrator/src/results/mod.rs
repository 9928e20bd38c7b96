//! What a run leaves behind, and everything that is derived from it.
//!
//! Start with `journal`, which records what each part did. `verdict` compares the journals with the
//! plan and gives a report, which `report` renders for people and CI systems. `folder` manages the
//! folder that holds all of these, and `run_folder` names the files in it.
//!
//! The other modules carry results beyond one run: `pipeline` sums up several stages, `passes`
//! keeps passes for reuse, `history` and `durations` keep past outcomes and times, and `perf` and
//! `opensearch` judge and store benchmarks. `uses` records what each test used, for `--affected`.

pub mod causes;
pub mod durations;
pub mod folder;
pub mod history;
pub mod journal;
pub mod opensearch;
pub mod passes;
pub mod perf;
pub mod pipeline;
pub mod report;
pub mod run_folder;
pub mod shared;
pub mod store;
pub mod triage;
pub mod uses;
pub mod verdict;
