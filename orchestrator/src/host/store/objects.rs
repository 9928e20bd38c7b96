//! Implements a store with the `object_store` library.

use std::sync::Arc;

use jiff::Timestamp;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use tokio::runtime::Runtime;

use super::interface::{Backend, Entry, Store};
use crate::error::{OrMachineFault, Result};

struct Objects {
    objects: Box<dyn ObjectStore>,
    runtime: Runtime,
    /// For messages.
    location: String,
}

/// Opens the folder, which is created if need be.
pub fn open(location: &str) -> Result<Store> {
    let action = || format!("open the store {location}");
    std::fs::create_dir_all(location).or_machine_fault(action)?;
    let objects = LocalFileSystem::new_with_prefix(location).or_machine_fault(action)?;
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    Ok(Store::new(Arc::new(Objects {
        objects: Box::new(objects),
        runtime: runtime.or_machine_fault(action)?,
        location: location.to_owned(),
    })))
}

impl Objects {
    fn wait<T>(
        &self,
        verb: &str,
        key: &str,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T> {
        let result = self.runtime.block_on(request);
        result.or_machine_fault(|| format!("{verb} {key} in the store {}", self.location))
    }
}

impl Backend for Objects {
    fn get(&self, key: &str) -> Result<Option<Vec<u8>>> {
        self.wait("read", key, async {
            match self.objects.get(&Path::parse(key)?).await {
                Ok(object) => Ok(Some(object.bytes().await?.to_vec())),
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                Err(error) => Err(error),
            }
        })
    }

    fn put(&self, key: &str, bytes: &[u8]) -> Result<()> {
        self.wait("write", key, async {
            self.objects
                .put(&Path::parse(key)?, bytes.to_vec().into())
                .await?;
            Ok(())
        })
    }

    fn create(&self, key: &str, bytes: &[u8]) -> Result<bool> {
        self.wait("write", key, async {
            let path = Path::parse(key)?;
            match self
                .objects
                .put_opts(&path, bytes.to_vec().into(), PutMode::Create.into())
                .await
            {
                Ok(_) => Ok(true),
                Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
                Err(error) => Err(error),
            }
        })
    }

    fn list(&self, prefix: &str) -> Result<Vec<Entry>> {
        self.wait("list", prefix, async {
            let mut entries = Vec::new();
            let mut folders = vec![Path::parse(prefix)?];
            while let Some(folder) = folders.pop() {
                let listing = self.objects.list_with_delimiter(Some(&folder)).await?;
                folders.extend(listing.common_prefixes);
                for object in listing.objects {
                    let name = object.location.as_ref()[prefix.len()..].trim_start_matches('/');
                    let milliseconds = object.last_modified.timestamp_millis();
                    entries.push(Entry {
                        name: name.to_owned(),
                        modified: Timestamp::from_millisecond(milliseconds).unwrap_or_default(),
                    });
                }
            }
            Ok(entries)
        })
    }

    fn delete(&self, key: &str) -> Result<()> {
        self.wait("delete", key, async {
            match self.objects.delete(&Path::parse(key)?).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                result => result,
            }
        })
    }
}
