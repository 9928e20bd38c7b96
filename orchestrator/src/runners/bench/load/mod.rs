//! The built-in benchmark client, `ci-run perf load`.
//!
//! It keeps a fixed number of streaming requests in flight to an OpenAI-style server.
//! `generator.rs` makes up the requests, `client.rs` sends and times each of them, and `summary.rs`
//! computes the figures.

mod client;
mod generator;
mod summary;

pub use client::parse_base_url;
pub use generator::{ASCII_TOKENS, FIRST_TOKEN, Load};
