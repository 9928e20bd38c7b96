//! `Project`: a root folder, and the settings that apply in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cache::FileCache;
use super::implied::implied_project;
use super::project_file::{PROJECT_FILE_PATHS, ProjectFile, nearest_project_file};
use crate::error::{Diagnostic, OrMachineFault, Result};
use crate::host::files::{display_relative, read_text};
use crate::host::secrets;
use crate::project::config::Config;
use crate::project::config::stage::Stage;

/// The project that a command works on. Clones share one cache of its files.
#[derive(Clone)]
pub struct Project {
    /// An absolute path.
    pub root: PathBuf,
    pub config: Config,
    /// The project file. Without one, `config` is implied by what the root folder holds.
    pub file: Option<PathBuf>,
    pub(super) cache: Arc<FileCache>,
}

impl Project {
    /// Searches from the working directory upwards.
    pub fn find() -> Result<Self> {
        let start = std::env::current_dir().or_machine_fault(|| "find the working directory")?;
        match nearest_project_file(&start)? {
            Some(project_file) => Self::read(project_file),
            None => Ok(Self::without_file(&start)),
        }
    }

    /// The same project in another checkout, where its root is `root`. If that has no project file,
    /// this project's settings apply there.
    pub fn in_other_checkout(&self, root: PathBuf) -> Result<Self> {
        let mut files = PROJECT_FILE_PATHS.iter().map(|path| root.join(path));
        match files.find(|file| file.exists()) {
            Some(path) => Self::read(ProjectFile { root, path }),
            None => Ok(Self {
                root,
                cache: Arc::default(),
                ..self.clone()
            }),
        }
    }

    fn read(ProjectFile { root, path }: ProjectFile) -> Result<Self> {
        let config = Config::parse(&display_relative(&path, &root), &read_text(&path)?)?;
        secrets::declare(&config.secrets, config.declared_variables());
        if config
            .store_address()
            .is_some_and(|store| store.is_bucket())
        {
            secrets::declare_store_on_s3();
        }
        tracing::debug!(?path, "read the project file");
        Ok(Self {
            root,
            config,
            file: Some(path),
            cache: Arc::default(),
        })
    }

    fn without_file(start: &Path) -> Self {
        let (root, config) = implied_project(start);
        tracing::debug!(?root, "found no project file, so the settings are implied");
        Self {
            root,
            config,
            file: None,
            cache: Arc::default(),
        }
    }

    /// The stage with this name. Without a name, the project must have exactly one stage.
    pub fn stage(&self, name: Option<&str>) -> Result<Stage> {
        let Some(name) = name.or(self.only_stage_name()) else {
            let splits = self.config.all_splits();
            let names: Vec<_> = splits.into_iter().map(|stage| stage.name).collect();
            let error = Diagnostic::new("the project has several stages: choose one with --stage")
                .help(format!("there are: {}", names.join(", ")));
            return Err(error.into());
        };
        Ok(self.config.stage(name)?)
    }

    fn only_stage_name(&self) -> Option<&str> {
        if self.config.stages.len() != 1 {
            return None;
        }
        self.config.stages.keys().next().map(String::as_str)
    }

    /// Turns a path under a suite's root into an absolute one, without `.` components.
    pub fn path_in_suite(&self, suite: &str, path: &str) -> PathBuf {
        let suite_root = self.root.join(&self.config.suites[suite].root);
        suite_root.join(path).components().collect()
    }

    /// The folder for runs and history, which is created on first use.
    pub fn state_dir(&self) -> Result<PathBuf> {
        let folder = match std::env::var_os("CI_RUN_STATE_DIR") {
            Some(folder) if !folder.is_empty() => {
                std::path::absolute(folder).or_machine_fault(|| "find CI_RUN_STATE_DIR")?
            }
            _ => self.root.join(".ci-run"),
        };
        std::fs::create_dir_all(&folder)
            .or_machine_fault(|| format!("create {}", folder.display()))?;

        // In a folder that holds the project, a `.gitignore` would hide the user's files from git.
        let holds_project = self.root.starts_with(&folder);
        let gitignore = folder.join(".gitignore");
        if !gitignore.exists() && !holds_project {
            std::fs::write(&gitignore, "*\n")
                .or_machine_fault(|| format!("write {}", gitignore.display()))?;
        }
        Ok(folder)
    }
}
