//! Reads and updates the file of recorded test durations.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::project::Project;
use crate::error::{Location, OrMachineFault, Result};
use crate::host::files::{display_relative, is_absent, read_generated_text, replace_file};
use crate::project::config::stage::Stage;
use crate::project::durations::{Durations, PytestSplitFile, Snapshot};
use crate::project::syntax::template::{Placeholder, expand};

impl Project {
    /// The path of the stage's durations. In it, `{gpu}` becomes the stage's GPU, or else `cpu`.
    pub fn durations_file(&self, stage: &Stage) -> PathBuf {
        let gpu = stage.gpu_or_cpu();
        let path = expand(&self.config.durations, |placeholder| match placeholder {
            Placeholder::Gpu => Some(gpu.to_owned()),
            _ => None,
        });
        self.root.join(path)
    }

    /// The stage's recorded durations. They are cached, so later changes to the file do not show.
    ///
    /// With `durations: store` they are those of the snapshot. A command that plans nothing needs
    /// no snapshot, and then has no times.
    pub fn durations(&self, stage: &Stage) -> Result<Arc<Durations>> {
        if self.config.has_durations_in_store() {
            let times = self
                .snapshot()
                .map(|times| times.for_gpu(stage.gpu_or_cpu()));
            return Ok(times.unwrap_or_default());
        }
        let file = self.durations_file(stage);
        self.cache.durations_or_read(&file, || {
            let text = read_or_empty(&file)?;
            Ok(Durations::parse(
                &display_relative(&file, &self.root),
                &text,
            )?)
        })
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.cache.snapshot.get()
    }

    /// Whether the times are in the store, and no snapshot of them has been chosen yet.
    pub fn needs_snapshot(&self) -> bool {
        self.config.has_durations_in_store() && self.snapshot().is_none()
    }

    /// Only the first snapshot counts, so that all plans of this process agree.
    pub fn use_snapshot(&self, snapshot: Snapshot) {
        self.cache.snapshot.get_or_init(|| snapshot);
    }

    pub fn location_of_durations(&self) -> Location {
        self.location_of_key("durations", "durations")
    }

    /// Merges new measurements into the stage's file, and removes the tests with `stale_ids`. A
    /// file in pytest-split's format keeps that format.
    ///
    /// `measure` receives the durations that are stored now, and returns the new measurements.
    /// Returns how many tests were measured.
    pub fn store_durations(
        &self,
        stage: &Stage,
        stale_ids: &[String],
        measure: impl Fn(&Durations) -> Durations,
    ) -> Result<usize> {
        let configured_file = self.durations_file(stage);
        let name = display_relative(&configured_file, &self.root);
        // If the file is a symlink, its target is replaced and the link stays.
        let file = configured_file
            .canonicalize()
            .unwrap_or(configured_file.clone());

        // Stages that finish together must not overwrite each other's update.
        let _lock = create_and_lock_folder(file.parent().unwrap_or(&self.root))
            .or_machine_fault(|| format!("write {}", configured_file.display()))?;

        let old_text = read_or_empty(&file)?;
        let mut durations = Durations::parse(&name, &old_text)?;
        let measured = measure(&durations);
        let stale_ids: HashSet<_> = stale_ids.iter().map(String::as_str).collect();
        let is_stale = |id: &str| stale_ids.contains(id);
        let new_text = match PytestSplitFile::recognise(&name, &old_text) {
            Some(mut pytest_split_file) => {
                pytest_split_file.update_with(&measured, is_stale);
                pytest_split_file.to_text()
            }
            None => {
                durations.update_with(&measured, is_stale);
                durations.to_text()
            }
        };
        replace_file(&file, |writer| writer.write_all(new_text.as_bytes()))?;
        tracing::debug!(?file, tests = measured.tests.len(), "stored durations");
        Ok(measured.tests.len())
    }
}

/// Waits for an exclusive lock on the folder, which lasts until the returned handle is dropped.
fn create_and_lock_folder(folder: &Path) -> io::Result<File> {
    std::fs::create_dir_all(folder)?;
    let handle = File::open(folder)?;
    handle.lock()?;
    Ok(handle)
}

fn read_or_empty(file: &Path) -> Result<String> {
    if is_absent(file) {
        Ok(String::new())
    } else {
        read_generated_text(file)
    }
}
