//! A store's operations, as calls of the `object_store` library.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};

use super::settings::builder_from_environment;
use super::transport::{RequestFailure, Transport};
use crate::error::{OrMachineFault, Result};
use crate::host::store::interface::{Entry, Store};
use crate::host::store::retrying::{self, Failure, Retrying, SingleTries};

struct Bucket {
    client: AmazonS3,
    /// Sends plain `DELETE` requests, which every server knows, in place of `DeleteObjects`.
    single_delete_client: AmazonS3,
    /// The store's prefix in the bucket, which may be empty.
    prefix: String,
}

/// Sends no request yet.
pub fn open_bucket(name: &str, prefix: &str) -> Result<Store> {
    let builder = builder_from_environment(&url_of(name, prefix))?;
    open_bucket_with(builder, name, prefix, retrying::timeout()?)
}

fn url_of(name: &str, prefix: &str) -> String {
    format!("s3://{name}/{prefix}")
}

/// `builder` has the endpoint, the region and the credentials.
pub fn open_bucket_with(
    builder: AmazonS3Builder,
    name: &str,
    prefix: &str,
    timeout: Duration,
) -> Result<Store> {
    let location = url_of(name, prefix);
    // The library would not retry a conditional write after a lost reply or a 409, so we do it all.
    let no_retries = RetryConfig {
        max_retries: 0,
        ..RetryConfig::default()
    };
    let builder = builder
        .with_bucket_name(name)
        .with_retry(no_retries)
        .with_http_connector(Transport::new(timeout));
    let single_delete_builder = builder.clone().with_disable_bulk_delete(true);
    let opening = || format!("open the store {location}");
    let bucket = Bucket {
        client: builder.build().or_machine_fault(opening)?,
        single_delete_client: single_delete_builder.build().or_machine_fault(opening)?,
        prefix: prefix.to_owned(),
    };
    let backend = Retrying::new(bucket, location, timeout);
    Ok(Store::new(Arc::new(backend)))
}

/// Runs a call of the library on this thread. The transport blocks, so threads share no runtime.
fn block_on<T>(call: impl Future<Output = object_store::Result<T>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()?;
    runtime.block_on(call).map_err(|error| failure_of(&error))
}

/// Finds the transport's own account of a failure among the library's wrappers.
fn failure_of(error: &object_store::Error) -> Failure {
    let mut next: Option<&dyn std::error::Error> = Some(error);
    while let Some(cause) = next {
        if let Some(failure) = cause.downcast_ref::<RequestFailure>() {
            return Failure {
                cause: failure.to_string(),
                is_transient: failure.is_transient,
            };
        }
        next = cause.source();
    }
    Failure {
        cause: error.to_string(),
        is_transient: false,
    }
}

impl Bucket {
    fn path(&self, key: &str) -> object_store::Result<Path> {
        // `parse` ignores a slash at either end, which is left if the prefix or the key is empty.
        Ok(Path::parse(format!("{}/{key}", self.prefix))?)
    }
}

/// Returns `None` for the empty object with which some tools mark the listed folder itself.
fn listed_entry(object: &ObjectMeta, folder: &Path) -> Option<Entry> {
    let relative_key = object.location.as_ref().strip_prefix(folder.as_ref())?;
    let name = relative_key.trim_start_matches('/');
    if name.is_empty() {
        return None;
    }
    let milliseconds = object.last_modified.timestamp_millis();
    Some(Entry {
        name: name.to_owned(),
        modified: Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX),
    })
}

impl SingleTries for Bucket {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>, Failure> {
        block_on(async {
            match self.client.get(&self.path(key)?).await {
                Ok(object) => Ok(Some(object.bytes().await?.to_vec())),
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                Err(error) => Err(error),
            }
        })
    }

    fn put(&self, key: &str, bytes: &[u8]) -> Result<(), Failure> {
        block_on(async {
            let payload = bytes.to_vec().into();
            self.client.put(&self.path(key)?, payload).await?;
            Ok(())
        })
    }

    fn create(&self, key: &str, bytes: &[u8]) -> Result<bool, Failure> {
        block_on(async {
            let path = self.path(key)?;
            let payload = bytes.to_vec().into();
            let options = PutMode::Create.into();
            match self.client.put_opts(&path, payload, options).await {
                Ok(_) => Ok(true),
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                Err(error) => Err(error),
            }
        })
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>, Failure> {
        block_on(async {
            let folder = self.path(prefix)?;
            let objects: Vec<_> = self.client.list(Some(&folder)).try_collect().await?;
            let entries = objects
                .iter()
                .filter_map(|object| listed_entry(object, &folder));
            Ok(entries.collect())
        })
    }

    fn delete(&self, key: &str) -> Result<(), Failure> {
        block_on(async {
            match self.single_delete_client.delete(&self.path(key)?).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                result => result,
            }
        })
    }

    fn delete_all(&self, keys: &[String]) -> Result<(), Failure> {
        let paths: Vec<_> = keys.iter().map(|key| self.path(key)).collect();
        let deletions = self.client.delete_stream(stream::iter(paths).boxed());
        block_on(deletions.try_collect::<Vec<_>>())?;
        Ok(())
    }
}
