//! The files that a change touches, and the stages that they concern.
//!
//! A pipeline learns of the files from its checkout, and the bot from its mirror of the repository.

use std::path::Path;
use std::path::PathBuf;

use super::config::Config;
use super::config::stage::StageConfig;
use super::lists::test_db::Lists;
use super::python::registration;
use super::syntax::path_globs::{PathGlobs, resolve};

/// One commit of a repository's history.
#[derive(Clone, Debug, Default)]
pub struct Commit {
    pub id: String,
    pub parents: Vec<String>,
    pub subject: String,
    /// The files that differ from the first parent's, from the top of the repository.
    pub files: Vec<PathBuf>,
}

/// The files that differ from a base. All paths start at the top of the repository.
#[derive(Clone, Default)]
pub struct ChangedFiles {
    /// The project's root, which ends with a slash unless it is empty.
    pub project_folder: String,
    pub paths: Vec<String>,
}

/// The changed files, with what they mean for the project's stages.
#[derive(Clone, Default)]
pub struct Changes {
    files: ChangedFiles,
    definitions: Vec<ChangedDefinition>,
}

/// A changed file that decides which tests a stage has, or how they run.
#[derive(Clone)]
struct ChangedDefinition {
    path: String,
    reach: Reach,
}

/// The stages that a file defines.
#[derive(Clone)]
enum Reach {
    EveryStage,
    /// A list that was deleted, or cannot be parsed, may have held any context.
    EveryContext,
    Contexts(Vec<String>),
}

/// Returns the present text of a file, given its path from the project's root.
pub type ReadFile<'r> = &'r dyn Fn(&str) -> Option<String>;

impl Changes {
    /// `project_files` are the paths from the project's root at which a project file may lie.
    pub fn new(
        files: ChangedFiles,
        config: &Config,
        project_files: &[&str],
        read: ReadFile,
    ) -> Self {
        let has_conditional_stage = config.stages.values().any(|stage| stage.only_if_changed);
        let mut definitions = Vec::new();
        for path in &files.paths {
            let is_project_file = project_files.iter().any(|name| files.is_at(path, name));
            let reach = if is_project_file {
                Some(Reach::EveryStage)
            } else if has_conditional_stage {
                files.reach_of_input(path, config, read)
            } else {
                None
            };
            if let Some(reach) = reach {
                let path = path.clone();
                definitions.push(ChangedDefinition { path, reach });
            }
        }
        Self { files, definitions }
    }

    /// The first changed file that these globs include, as a path from the project's root.
    pub fn first_under(&self, globs: &[String]) -> Option<String> {
        let globs = PathGlobs::new(&self.files.project_folder, globs);
        let path = self.files.paths.iter().find(|path| globs.includes(path))?;
        Some(self.files.relative_to_project(path))
    }

    /// The first changed file that defines the stage: the project file, the waivers, the stage's
    /// list, or a test file that registers itself for that list.
    pub fn first_definition_of(&self, stage: &StageConfig) -> Option<String> {
        let mut definitions = self.definitions.iter();
        let definition = definitions.find(|definition| definition.reach.includes(stage))?;
        Some(self.files.relative_to_project(&definition.path))
    }
}

impl Reach {
    fn includes(&self, stage: &StageConfig) -> bool {
        match (self, &stage.context) {
            (Self::EveryStage, _) | (Self::EveryContext, Some(_)) => true,
            (Self::Contexts(names), Some(context)) => names.contains(context),
            (_, None) => false,
        }
    }
}

impl ChangedFiles {
    fn relative_to_project(&self, path: &str) -> String {
        match path.strip_prefix(&self.project_folder) {
            Some(inside) => inside.to_owned(),
            None => "../".repeat(self.project_folder.matches('/').count()) + path,
        }
    }

    /// Whether `path` is the file or folder that a setting names, or lies under it.
    fn is_at(&self, path: &str, setting: impl AsRef<Path>) -> bool {
        let named = resolve(&self.project_folder, &setting.as_ref().to_string_lossy());
        named.is_some_and(|named| Path::new(path).starts_with(named))
    }

    /// Returns `None` unless the file holds waivers, lists or registrations.
    fn reach_of_input(&self, path: &str, config: &Config, read: ReadFile) -> Option<Reach> {
        let name = self.relative_to_project(path);
        if self.is_at(path, config.waives_path()) {
            return Some(Reach::EveryStage);
        }
        if self.is_at(path, config.test_db_path()) && has_list_extension(path) {
            return Some(contexts_in_list(&name, read).unwrap_or(Reach::EveryContext));
        }
        if self.may_register_itself(path, config) {
            // A deleted file leaves no test to run.
            return Some(registered_contexts(&name, &read(&name)?));
        }
        None
    }

    fn may_register_itself(&self, path: &str, config: &Config) -> bool {
        let is_in_a_suite = config.suites.values().any(|suite| {
            let root = resolve(&self.project_folder, &suite.root.to_string_lossy());
            root.is_some_and(|root| PathGlobs::new(&root, &suite.registered).includes(path))
        });
        is_in_a_suite && path.ends_with(".py")
    }
}

fn has_list_extension(path: &str) -> bool {
    let path = path.to_lowercase();
    [".yml", ".yaml", ".txt"]
        .iter()
        .any(|extension| path.ends_with(extension))
}

fn contexts_in_list(name: &str, read: ReadFile) -> Option<Reach> {
    let mut lists = Lists::default();
    lists.add(name, &read(name)?).ok()?;
    Some(Reach::Contexts(lists.contexts.into_keys().collect()))
}

fn registered_contexts(name: &str, text: &str) -> Reach {
    let Ok(registrations) = registration::read(name, text) else {
        return Reach::EveryContext;
    };
    let contexts = registrations.into_iter().map(|call| call.context);
    Reach::Contexts(contexts.collect())
}
