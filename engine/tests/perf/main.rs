//! Benchmarks. One run of a test is one sample for ci-run's performance gate.

mod library;
mod measure;
mod modules;
