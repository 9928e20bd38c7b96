//! Finds a project on disk and reads its files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use super::implied;
use super::lists::read_lists;
use crate::error::{Diagnostic, Error, OrMachine, Result};
use crate::host::files::{read_text, shown};
use crate::host::secrets;
use crate::project::config::Config;
use crate::project::config::stage::Stage;
use crate::project::durations::Durations;
use crate::project::lists::condition::Absent;
use crate::project::lists::entry::Entry;
use crate::project::lists::test_db::{self, Lists};
use crate::project::lists::waivers::Waivers;
use crate::project::near_miss::near_misses;
use crate::project::syntax::source::none;

pub const FILES: [&str; 2] = ["ci-run.yml", "ci/ci-run.yml"];

#[derive(Clone)]
pub struct Project {
    /// Absolute.
    pub root: PathBuf,
    pub config: Config,
    /// `None` when there is no project file and `config` is implied.
    pub file: Option<PathBuf>,
    pub kept: Arc<Kept>,
}

/// The large files that all stages of a pipeline share, each read once.
#[derive(Default)]
pub struct Kept {
    lists: Mutex<BTreeMap<(), Arc<Lists>>>,
    pub durations: Mutex<BTreeMap<PathBuf, Arc<Durations>>>,
}

pub fn once<K: Ord, V>(
    kept: &Mutex<BTreeMap<K, Arc<V>>>,
    key: K,
    read: impl FnOnce() -> Result<V>,
) -> Result<Arc<V>> {
    let mut kept = kept.lock().unwrap_or_else(PoisonError::into_inner);
    let value = kept
        .get(&key)
        .cloned()
        .map_or_else(|| read().map(Arc::new), Ok)?;
    Ok(kept.entry(key).or_insert(value).clone())
}

impl Project {
    /// Looks from the working directory upwards.
    pub fn find() -> Result<Self> {
        let start = std::env::current_dir().or_machine(|| "find the working directory")?;
        if let Some((root, file)) = nearest_project_file(&start)? {
            let config = Config::parse(&shown(&file, root), &read_text(&file)?)?;
            secrets::declare(&config.secrets, config.declared_variables());
            return Ok(Self {
                root: root.to_owned(),
                config,
                file: Some(file),
                kept: Arc::default(),
            });
        }
        let (root, config) = implied::project(&start);
        Ok(Self {
            root,
            config,
            file: None,
            kept: Arc::default(),
        })
    }

    /// The stage of that name; with no name, the project's only one.
    pub fn stage(&self, name: Option<&str>) -> Result<Stage> {
        let only = self
            .config
            .stages
            .keys()
            .next()
            .filter(|_| self.config.stages.len() == 1);
        let Some(name) = name.or(only.map(String::as_str)) else {
            let names: Vec<_> = self
                .config
                .split_stages()
                .into_iter()
                .map(|stage| stage.name)
                .collect();
            let error = Diagnostic::new("the project has several stages: choose one with --stage");
            return Err(error
                .help(format!("there are: {}", names.join(", ")))
                .into());
        };
        Ok(self.config.stage(name)?)
    }

    pub fn lists(&self) -> Result<Lists> {
        self.lists_with(None)
    }

    /// The project's lists, with the `.txt` list of that name even if no stage uses it.
    pub fn lists_with(&self, context: Option<&str>) -> Result<Lists> {
        let used = self
            .config
            .stages
            .values()
            .filter_map(|stage| stage.context.as_deref());
        let mut lists = match self.input(self.config.test_db.as_deref(), "test-db") {
            Some(folder) => read_lists(
                &folder,
                &self.root,
                &used.chain(context).collect::<Vec<_>>(),
            )?,
            None => Lists::default(),
        };
        self.add_registered(&mut lists)?;
        Ok(lists)
    }

    /// What the stage's facts select, for all its splits. `None` when it has no context, and so takes every test.
    pub fn entries(&self, stage: &Stage) -> Result<Option<Vec<Entry>>> {
        let Some(context) = &stage.config.context else {
            return Ok(None);
        };
        let (lists, scopes) = (
            once(&self.kept.lists, (), || self.lists())?,
            stage.scopes_of_all_splits(),
        );
        none(near_misses(&self.config, stage, &lists))?;
        let entries = test_db::select(
            &lists.context(context)?.blocks,
            &stage.facts(),
            Absent::Passes,
            Some(&scopes),
        );
        Ok(Some(entries.into_iter().cloned().collect()))
    }

    pub fn waivers(&self) -> Result<Waivers> {
        let file = self.input(self.config.waives.as_deref(), "waives.txt");
        file.map_or_else(
            || Ok(Waivers::default()),
            |file| read_waivers(&file, &self.root),
        )
    }

    /// The folder for runs and history, created on first use.
    pub fn state_dir(&self) -> Result<PathBuf> {
        let folder = match std::env::var_os("CI_RUN_STATE_DIR").filter(|folder| !folder.is_empty())
        {
            Some(folder) => std::path::absolute(folder).or_machine(|| "find CI_RUN_STATE_DIR")?,
            None => self.root.join(".ci-run"),
        };
        std::fs::create_dir_all(&folder).or_machine(|| format!("create {}", folder.display()))?;
        let ignore = folder.join(".gitignore");
        // In a folder that holds the project, this would hide the user's own files from git.
        if !ignore.exists() && !self.root.starts_with(&folder) {
            std::fs::write(&ignore, "*\n").or_machine(|| format!("write {}", ignore.display()))?;
        }
        Ok(folder)
    }

    /// A path that the project file names must exist; a default one need not.
    fn input(&self, named: Option<&Path>, default: &str) -> Option<PathBuf> {
        let path = self.root.join(named.unwrap_or(default.as_ref()));
        (named.is_some() || (self.file.is_some() && path.symlink_metadata().is_ok()))
            .then_some(path)
    }
}

/// Messages name the file relative to `root`.
pub fn read_waivers(file: &Path, root: &Path) -> Result<Waivers> {
    Ok(Waivers::parse(&shown(file, root), &read_text(file)?)?)
}

pub fn nearest_project_file(start: &Path) -> Result<Option<(&Path, PathBuf)>> {
    start
        .ancestors()
        .find_map(|folder| project_file(folder).transpose())
        .transpose()
}

/// The project file that `folder` holds, and the root that goes with it.
fn project_file(folder: &Path) -> Result<Option<(&Path, PathBuf)>> {
    let present = |file: &PathBuf| file.symlink_metadata().is_ok();
    let [plain, in_ci] = FILES.map(|name| Some(folder.join(name)).filter(present));
    match (plain, in_ci) {
        (Some(plain), Some(in_ci)) => {
            let message = format!(
                "two project files: {} and {}",
                plain.display(),
                in_ci.display()
            );
            Err(Diagnostic::new(message).help("keep one").into())
        }
        // Seen from inside `ci/`, the root is still the folder above, unless the repository itself is named so.
        (Some(file), None) if folder.ends_with("ci") && !folder.join(".git").exists() => {
            Ok(Some((folder.parent().unwrap_or(folder), file)))
        }
        (Some(file), None) | (None, Some(file)) => Ok(Some((folder, file))),
        (None, None) => match FILES
            .iter()
            .map(|name| folder.join(name).with_extension("yaml"))
            .find(present)
        {
            Some(file) => Err(Error::input(format!(
                "{} is not read: rename it to ci-run.yml",
                file.display()
            ))),
            None => Ok(None),
        },
    }
}
