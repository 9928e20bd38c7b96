//! Reads test files for the checks that import nothing.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use crate::error::Location;
use crate::host::files::shown;
use crate::project::Project;
use crate::project::config::Runner;
use crate::project::python::Module;
use crate::project::python::entry_point::EntryPoint;
use crate::project::python::outline::Outline;
use crate::project::python::sources::{Seen, Sources};
use crate::project::syntax::nearest::nearest;

const MAKES_TESTS: [&str; 4] = [
    "pytest_pycollect_make",
    "pytest_collect_file",
    "pytest_make_collect_report",
    "_nodeid",
];

impl Project {
    /// Reads each `(suite, path)`, on all cores.
    pub fn sources(&self, paths: BTreeSet<(String, String)>) -> Sources {
        let read = |share: &[(String, String)]| {
            let mut hooks = HashMap::new();
            Vec::from_iter(
                share
                    .iter()
                    .map(|key| (key.clone(), self.look_at(&key.0, &key.1, &mut hooks))),
            )
        };
        on_all_cores(&Vec::from_iter(paths), read)
            .into_iter()
            .collect()
    }

    fn look_at(&self, suite: &str, path: &str, hooks: &mut HashMap<PathBuf, bool>) -> Seen {
        let file = self.in_suite(suite, path);
        if file.is_dir() {
            return Seen::Folder;
        } else if !file.is_file() {
            let near = nearest_sibling(&file)
                .map(|name| Path::new(path).with_file_name(name).display().to_string());
            return Seen::Missing(near);
        } else if !path.ends_with(".py") {
            return Seen::Foreign;
        }
        let Some(text) = text_of(&file) else {
            return Seen::Foreign;
        };
        let module = Module::parse(&shown(&file, &self.root), &text);
        if let Some(error) = module.syntax_error() {
            return Seen::Unparsable(error);
        }
        let mut folders = file
            .ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(&self.root));
        let makes_tests = |folder: &PathBuf| mentions(&folder.join("conftest.py"), &MAKES_TESTS);
        let hooked = folders.any(|folder| {
            *hooks
                .entry(folder.to_owned())
                .or_insert_with_key(makes_tests)
        });
        let mut outline = Outline::of(&module);
        outline.entry_point =
            (self.config.suites[suite].runner == Runner::Script).then(|| EntryPoint::of(&module));
        Seen::Python { outline, hooked }
    }

    pub fn in_suite(&self, suite: &str, path: &str) -> PathBuf {
        self.root
            .join(&self.config.suites[suite].root)
            .join(path)
            .components()
            .collect()
    }

    /// The line of the project file that defines a stage or suite.
    pub fn location_of(&self, section: &str, key: &str) -> Location {
        let text = self.file.as_deref().and_then(text_of).unwrap_or_default();
        let is_key = |line: &str, key: &str| {
            line.trim_start()
                .replace(['"', '\''], "")
                .starts_with(&format!("{key}:"))
        };
        let mut lines = (1..)
            .zip(text.lines())
            .skip_while(|(_, line)| !is_key(line, section))
            .peekable();
        let first = lines.peek().copied();
        let (line, text) = lines
            .find(|(_, line)| is_key(line, key))
            .or(first)
            .unwrap_or_default();
        let file = self
            .file
            .as_ref()
            .map_or(".".to_owned(), |file| shown(file, &self.root));
        Location {
            file: file.into(),
            line,
            text: text.to_owned(),
        }
    }
}

/// Gives each core a share of the items, and joins the results in order.
pub fn on_all_cores<T: Sync, R: Send>(items: &[T], work: impl Fn(&[T]) -> Vec<R> + Sync) -> Vec<R> {
    let share = items
        .len()
        .div_ceil(std::thread::available_parallelism().map_or(1, usize::from))
        .max(1);
    std::thread::scope(|scope| {
        let threads: Vec<_> = items
            .chunks(share)
            .map(|share| scope.spawn(|| work(share)))
            .collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined
            .flat_map(|results| results.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

/// With line endings as Python reads them.
pub fn text_of(file: &Path) -> Option<String> {
    let text = encoding_rs::UTF_8
        .decode(&std::fs::read(file).ok()?)
        .0
        .into_owned();
    Some(if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text
    })
}

pub fn mentions(file: &Path, words: &[&str]) -> bool {
    text_of(file).is_some_and(|text| words.iter().any(|word| text.contains(word)))
}

fn nearest_sibling(file: &Path) -> Option<String> {
    let children = file.parent()?.read_dir().ok()?.flatten();
    let names: Vec<_> = children
        .filter_map(|child| child.file_name().into_string().ok())
        .collect();
    Some(
        nearest(
            file.file_name()?.to_str()?,
            names.iter().map(String::as_str),
            1,
        )
        .first()?
        .to_string(),
    )
}
