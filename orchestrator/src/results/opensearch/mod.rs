//! Benchmark results in an OpenSearch index: uploads, and baselines from them.

mod baseline;
mod index;
mod record;
mod upload;

pub use baseline::baseline;
pub use record::{Origin, Record};
pub use upload::upload;
