//! Opens the project's store, with the prefixes in it that this process may read and write.

use std::path::Path;
use std::sync::OnceLock;

use super::{layout, retention, settings};
use crate::error::Result;
use crate::host::debug_log::OrLog;
use crate::host::store::{self, Store};
use crate::project::Project;
use crate::project::syntax::store_address::StoreAddress;

/// A process has one store, whose connections and credentials all its threads share.
static OPENED: OnceLock<ProjectStore> = OnceLock::new();
/// The project's `store_days`. It stays unset if the store was opened without a project file.
static RETENTION_DAYS: OnceLock<u32> = OnceLock::new();

/// The store, as this process may use it.
#[derive(Clone)]
pub struct ProjectStore {
    /// The prefix that this process writes.
    pub own: Store,
    /// Everything under the layout's version.
    versioned: Store,
    /// The folder or URL, as `--store` takes it.
    pub address: String,
    /// `None` for trusted code.
    pub pull_request: Option<String>,
}

impl ProjectStore {
    /// Returns `None` if no store is named.
    pub fn open(project: Option<&Project>) -> Result<Option<Self>> {
        if let Some(project) = project
            && project.file.is_some()
        {
            RETENTION_DAYS.get_or_init(|| project.config.store_days);
        }
        if let Some(opened) = OPENED.get() {
            return Ok(Some(opened.clone()));
        }
        let Some(address) = settings::address(project)? else {
            return Ok(None);
        };
        let root = match &address {
            StoreAddress::None => return Ok(None),
            StoreAddress::Bucket { name, prefix } => store::open_bucket(name, prefix)?,
            StoreAddress::Folder(folder) => open_folder(folder, project)?,
        };
        let versioned = root.under(layout::VERSION);
        let pull_request = settings::pull_request()?;
        tracing::debug!(?pull_request, "opened the store");
        let own = match &pull_request {
            Some(name) => versioned.under(layout::PULLS).under(name),
            None => versioned.under(layout::TRUSTED),
        };
        let opened = OPENED.get_or_init(|| Self {
            own,
            versioned,
            address: address.to_string(),
            pull_request,
        });
        Ok(Some(opened.clone()))
    }

    /// The prefixes that this process reads: the trusted one, and then its own if that differs.
    pub fn readable(&self) -> Vec<Store> {
        let mut prefixes = vec![self.versioned.under(layout::TRUSTED)];
        if self.pull_request.is_some() {
            prefixes.push(self.own.clone());
        }
        prefixes
    }

    /// The objects of the jobs that share this run id.
    pub fn shared_run(&self, run_id: &str) -> Store {
        self.own.under(layout::RUNS).under(run_id)
    }

    /// Fails unless this process can write the store, and only one writer can create an object.
    pub fn check_fit_for_claims(&self) -> Result<()> {
        self.own.under(layout::UPKEEP).check_create_is_exclusive()
    }
}

fn open_folder(folder: &Path, project: Option<&Project>) -> Result<Store> {
    let opened = store::open_folder(folder)?;
    if project.is_some_and(|project| folder.starts_with(&project.root)) {
        hide_from_git(&folder.join(layout::VERSION)).or_log("hide the store from git");
    }
    Ok(opened)
}

/// A store inside the checkout would otherwise count as a change, and no pass would be reused.
fn hide_from_git(folder: &Path) -> std::io::Result<()> {
    let gitignore = folder.join(".gitignore");
    if gitignore.exists() {
        return Ok(());
    }
    std::fs::create_dir_all(folder)?;
    std::fs::write(gitignore, "*\n")
}

/// Removes what has expired, if this process wrote to the store and a clean-up is due.
///
/// A pull request's job never does, since it may write only its own prefix, and its project file
/// is not trusted. Neither does a command without a project file, which cannot know `store_days`.
pub fn apply_retention() {
    let Some(opened) = OPENED.get() else {
        return;
    };
    let Some(&days) = RETENTION_DAYS.get() else {
        return;
    };
    if opened.pull_request.is_none() && days > 0 && opened.own.was_written() {
        retention::clean_up_if_due(&opened.versioned, days);
    }
}
