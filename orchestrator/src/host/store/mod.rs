//! An object store: a folder or an S3 bucket that several machines share.
//!
//! Start with the trait in `interface.rs`. `folder` and `s3` make single tries of its operations,
//! and `retrying` repeats them. What ci-run keeps there is the subject of `results::store`.

mod folder;
mod interface;
mod retrying;
mod s3;
#[cfg(test)]
mod tests;

pub use folder::open_folder;
#[cfg(test)]
pub use interface::Backend;
pub use interface::{Entry, Store};
pub use s3::open_bucket;
