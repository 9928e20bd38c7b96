//! Keeps benchmark results in an OpenSearch index: uploads them, and fetches baselines from them.
//!
//! Start with `record`, which defines the documents. `upload` and `baseline` are the two entry
//! points, and `index` sends all their requests.

mod baseline;
mod bulk;
mod credentials;
mod index;
mod mappings;
mod record;
mod upload;

pub use baseline::fetch_baseline;
pub use upload::{UploadRequest, upload_run};
