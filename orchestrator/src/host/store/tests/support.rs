//! Opens stores for tests, always with an endpoint and made-up keys.

use std::time::Duration;

use object_store::aws::AmazonS3Builder;

use crate::host::store::Store;
use crate::host::store::s3::open_bucket_with;

/// The bucket and the keys are those of `ci/s3`.
pub fn bucket_at(endpoint: &str, prefix: &str, timeout: Duration) -> Store {
    let builder = AmazonS3Builder::new()
        .with_endpoint(endpoint)
        .with_access_key_id("MADEUPTRUSTEDKEYID")
        .with_secret_access_key("made-up-trusted-0123456789");
    open_bucket_with(builder, "ci-run", prefix, timeout).unwrap()
}

pub fn sorted_names(store: &Store, prefix: &str) -> Vec<String> {
    let entries = store.list(prefix).unwrap();
    let mut names: Vec<_> = entries.into_iter().map(|entry| entry.name).collect();
    names.sort();
    names
}
