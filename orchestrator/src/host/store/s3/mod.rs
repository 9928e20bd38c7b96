//! A store in an S3 bucket.
//!
//! The `object_store` library builds and signs the requests. `settings` configures it from
//! environment variables, and `transport` sends its requests with our own HTTP client.

mod bucket;
mod settings;
mod transport;

pub use bucket::open_bucket;
#[cfg(test)]
pub use bucket::open_bucket_with;
