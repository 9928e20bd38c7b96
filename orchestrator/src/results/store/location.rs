//! Finds the project's store, and the prefix in it that this process may write.

use std::sync::OnceLock;

use crate::error::Result;
use crate::host::store::{self, Store};
use crate::project::Project;

const VARIABLE: &str = "CI_RUN_STORE";

static LOCATION_FROM_FLAG: OnceLock<String> = OnceLock::new();

/// Records the value of `--store`, which overrides the variable and the project file.
pub fn set_location_from_flag(location: String) {
    LOCATION_FROM_FLAG.get_or_init(|| location);
}

/// The store, as this process may use it.
#[derive(Clone)]
pub struct ProjectStore {
    /// The prefix that this process writes.
    pub own: Store,
}

impl ProjectStore {
    /// Returns `None` if no store is named.
    pub fn open(_project: Option<&Project>) -> Result<Option<Self>> {
        let named = LOCATION_FROM_FLAG
            .get()
            .cloned()
            .or_else(|| std::env::var(VARIABLE).ok());
        let Some(location) = named else {
            return Ok(None);
        };
        let own = store::open(&location)?.under("v1/trusted");
        Ok(Some(Self { own }))
    }

    /// Whether a store is named, even if this process does not use it.
    pub fn is_named(_project: &Project) -> bool {
        LOCATION_FROM_FLAG.get().is_some() || std::env::var_os(VARIABLE).is_some()
    }

    /// The prefixes that this process reads: the trusted one, and then its own if that differs.
    pub fn readable(&self) -> Vec<Store> {
        vec![self.own.clone()]
    }

    /// The objects of the jobs that share this run id.
    pub fn shared_run(&self, run_id: &str) -> Store {
        self.own.under("runs").under(run_id)
    }
}
