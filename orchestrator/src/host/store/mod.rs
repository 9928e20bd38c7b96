//! An object store: a folder or an S3 bucket that several machines share.
//!
//! Start with the trait in `interface.rs`. What ci-run keeps there is the subject of
//! `results::store`.

mod interface;
mod objects;

pub use interface::{Backend, Entry, Store};
pub use objects::open;
