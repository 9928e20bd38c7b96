//! Orchestrates and shards tests for GPU CI. The command line is the interface; `docs/architecture.md` is the map.

#[cfg(not(target_os = "linux"))]
compile_error!("ci-run needs Linux: it ends process trees through subreapers and /proc");

mod bench;
mod binary;
mod bot;
mod check;
mod cli;
mod clock;
mod error;
mod executor;
mod files;
mod github;
mod history;
mod http;
mod init;
mod input;
mod journal;
mod machine;
mod opensearch;
mod perf;
mod pipeline;
mod plan;
mod profile;
mod project;
mod replay;
mod report;
mod run;
mod runners;
mod schedule;
mod secrets;
mod select;
mod service;
mod signals;
mod streams;
mod verdict;

pub use cli::main;
