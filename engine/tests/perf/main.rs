//! The engine's benchmarks. Each run of a test gives one sample to ci-run's performance gate.

mod library;
mod measure;
mod modules;
