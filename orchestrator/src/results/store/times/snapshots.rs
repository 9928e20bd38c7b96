//! Chooses the snapshot of the store's times with which this process plans.
//!
//! A process keeps the first snapshot that it is given. A pin names the snapshot for several
//! processes, which must all divide the tests in the same way.

use serde::{Deserialize, Serialize};

use super::learn::{PartTimes, learn};
use crate::error::{Diagnostic, Error, Result};
use crate::host::store::Store;
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::project::Project;
use crate::project::disk::git;
use crate::project::durations::Snapshot;
use crate::results::store::location::ProjectStore;
use crate::results::store::{part_log, settings};

/// The content of a pin. Add fields with defaults, and change none.
#[derive(Serialize, Deserialize)]
struct Pin {
    snapshot: String,
}

/// Plans with what the store knows now, unless a snapshot has been chosen already.
pub fn use_newest_snapshot(project: &Project) -> Result<()> {
    if !project.needs_snapshot() {
        return Ok(());
    }
    let snapshot = match open_named_store(project)? {
        Some(store) => store.publish_newest_snapshot()?,
        None => {
            eprint_line("notice: without the store, no test has a recorded time");
            Snapshot::empty()
        }
    };
    project.use_snapshot(snapshot);
    Ok(())
}

/// Like [`use_newest_snapshot`], for a command that runs no test. It goes on without times if the
/// store cannot be used.
pub fn use_snapshot_if_available(project: &Project) {
    if let Err(error) = use_newest_snapshot(project) {
        let cause = one_line(&error.message());
        eprint_line(&format!("warning: no test has a recorded time: {cause}"));
        project.use_snapshot(Snapshot::empty());
    }
}

/// Plans with the snapshot that is pinned to the checkout's commit, unless one has been chosen
/// already. This is for a job that plans for itself and runs only its share, while other jobs may
/// add times to the store.
pub fn use_snapshot_of_commit(project: &Project) -> Result<()> {
    if !project.needs_snapshot() {
        return Ok(());
    }
    let Some(store) = open_named_store(project)? else {
        return use_newest_snapshot(project);
    };
    let Some(checkout) = git::checkout(&project.root) else {
        let message = "with `durations: store`, jobs that each plan their own part or split need \
                       a git commit, in order to agree on the times";
        let help = "give all jobs the same --run-id, --plan or --durations-snapshot";
        return Err(Diagnostic::new(message).help(help).into());
    };
    let key = format!("durations/pins/{}.json", checkout.commit);
    store.use_pin(project, &store.own, &key)
}

/// Plans with the snapshot that an earlier plan names.
pub fn use_named_snapshot(project: &Project, name: &str) -> Result<()> {
    if !project.config.has_durations_in_store() {
        return Err(Error::input(
            "--durations-snapshot needs `durations: store` in the project file",
        ));
    }
    let snapshot = match open_named_store(project)? {
        Some(store) => store.find_snapshot(name)?,
        None => Some(Snapshot::empty()).filter(|empty| empty.name == name),
    };
    let Some(snapshot) = snapshot else {
        let message = format!("found no snapshot of durations named `{}`", one_line(name));
        let help = "take `durations.snapshot` from a plan.json, and use that plan's store";
        return Err(Diagnostic::new(message).help(help).into());
    };
    project.use_snapshot(snapshot);
    Ok(())
}

/// Returns `None` under `--store none`, with which a desk that has no credentials runs tests.
fn open_named_store(project: &Project) -> Result<Option<ProjectStore>> {
    let store = ProjectStore::open(Some(project))?;
    if store.is_none() && settings::address(Some(project))?.is_none() {
        let help = "name it with `store:` in the project file, --store or CI_RUN_STORE\n\
                    to run without recorded times, pass --store none";
        let error = Diagnostic::new("`durations: store` needs a store, and none is named");
        return Err(error.at(project.location_of_durations()).help(help).into());
    }
    Ok(store)
}

impl ProjectStore {
    /// Makes all planning in this process use the snapshot of the shared run, which its first
    /// caller pins. Call it before anything is planned.
    pub fn pin_durations(&self, project: &Project, run_id: &str) -> Result<()> {
        if !project.needs_snapshot() {
            return Ok(());
        }
        self.use_pin(project, &self.shared_run(run_id), "durations-pin.json")
    }

    fn use_pin(&self, project: &Project, prefix: &Store, key: &str) -> Result<()> {
        let pin = match prefix.get_json::<Pin>(key)? {
            Some(pin) => pin,
            None => {
                // The snapshot is written first, so that a pin never names a missing one.
                let newest = self.publish_newest_snapshot()?;
                let ours = Pin {
                    snapshot: newest.name.clone(),
                };
                let Some(theirs) = prefix.create_or_get_json(key, &ours)? else {
                    project.use_snapshot(newest);
                    return Ok(());
                };
                theirs
            }
        };
        let Some(snapshot) = self.find_snapshot(&pin.snapshot)? else {
            return Err(Error::Machine(format!(
                "the store has lost the snapshot of durations that its {key} names: remove that \
                 object, and run all jobs again"
            )));
        };
        // Writing both again restarts their retention, which must not end between two jobs.
        self.publish(&snapshot)?;
        prefix.put_json(key, &pin)?;
        project.use_snapshot(snapshot);
        Ok(())
    }

    fn publish_newest_snapshot(&self) -> Result<Snapshot> {
        let records = part_log::read::<PartTimes>(self)?;
        let records = records.into_iter().map(|stored| stored.record).collect();
        let snapshot = Snapshot::new(learn(records));
        self.publish(&snapshot)?;
        Ok(snapshot)
    }

    /// The name is a hash of the content, so any writer of that name writes the same bytes.
    fn publish(&self, snapshot: &Snapshot) -> Result<()> {
        self.own
            .put(&snapshot_key(&snapshot.name), &snapshot.to_bytes())
    }

    fn find_snapshot(&self, name: &str) -> Result<Option<Snapshot>> {
        if name.is_empty() || !name.bytes().all(|digit| digit.is_ascii_hexdigit()) {
            return Ok(None);
        }
        for prefix in self.readable() {
            if let Some(bytes) = prefix.get(&snapshot_key(name))?
                && let Some(snapshot) = Snapshot::from_bytes(&bytes)
                && snapshot.name == name
            {
                return Ok(Some(snapshot));
            }
        }
        Ok(Some(Snapshot::empty()).filter(|empty| empty.name == name))
    }
}

fn snapshot_key(name: &str) -> String {
    format!("durations/snapshots/{name}.json")
}
