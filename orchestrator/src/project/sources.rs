//! Finds and reads test files for the checks that import nothing.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::{Project, shown};
use crate::error::Location;
use crate::input::config::Runner;
use crate::input::nearest;
use crate::input::python::Module;
use crate::input::python::entry_point::EntryPoint;
use crate::input::python::outline::Outline;
use crate::input::python::sources::{Seen, Sources};
use crate::runner::script_files;

const SETTINGS: [&str; 7] =
    ["pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"];
const MAKES_TESTS: [&str; 4] =
    ["pytest_pycollect_make", "pytest_collect_file", "pytest_make_collect_report", "_nodeid"];
const CHOOSES_FILES: [&str; 5] =
    ["python_files", "norecursedirs", "--ignore", "collect_ignore", "pytest_ignore_collect"];
/// pytest's default `norecursedirs`, apart from its patterns.
const PASSED_OVER: [&str; 8] = ["_darcs", "build", "CVS", "dist", "node_modules", "venv", "{arch}", "__pycache__"];

impl Project {
    /// Reads each `(suite, path)`, on all cores.
    pub fn sources(&self, paths: BTreeSet<(String, String)>) -> Sources {
        let read = |share: &[(String, String)]| {
            let mut hooks = HashMap::new();
            Vec::from_iter(share.iter().map(|key| (key.clone(), self.look_at(&key.0, &key.1, &mut hooks))))
        };
        on_all_cores(&Vec::from_iter(paths), read).into_iter().collect()
    }

    fn look_at(&self, suite: &str, path: &str, hooks: &mut HashMap<PathBuf, bool>) -> Seen {
        let file = self.in_suite(suite, path);
        if file.is_dir() {
            return Seen::Folder;
        } else if !file.is_file() {
            let near = nearest_sibling(&file).map(|name| Path::new(path).with_file_name(name).display().to_string());
            return Seen::Missing(near);
        } else if !path.ends_with(".py") {
            return Seen::Foreign;
        }
        let Some(text) = text_of(&file) else { return Seen::Foreign };
        let module = Module::parse(&shown(&file, &self.root), &text);
        if let Some(error) = module.syntax_error() {
            return Seen::Unparsable(error);
        }
        let mut folders = file.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.root));
        let makes_tests = |folder: &PathBuf| mentions(&folder.join("conftest.py"), &MAKES_TESTS);
        let hooked = folders.any(|folder| *hooks.entry(folder.to_owned()).or_insert_with_key(makes_tests));
        let mut outline = Outline::of(&module);
        outline.entry_point = (self.config.suites[suite].runner == Runner::Script).then(|| EntryPoint::of(&module));
        Seen::Python { outline, hooked }
    }

    pub fn in_suite(&self, suite: &str, path: &str) -> PathBuf {
        self.root.join(&self.config.suites[suite].root).join(path).components().collect()
    }

    /// The files that the runner surely takes from a folder, or by default: none where pytest is told to choose otherwise.
    pub fn test_files(&self, suite: &str, folder: Option<&str>) -> Vec<String> {
        let (root, mut files) = (self.in_suite(suite, "."), Vec::new());
        if self.config.suites[suite].runner == Runner::Script {
            return script_files(&root, folder.unwrap_or("."), &self.config.suites[suite].registered);
        }
        let stages = self.config.stages.values().flat_map(|stage| stage.args_for(suite));
        let mut args = self.config.suites[suite].args.iter().chain(stages);
        let chooses = |word: &String| {
            word == "-c" || CHOOSES_FILES.iter().any(|name| word.contains(name)) || root.join(word).exists()
        };
        if args.any(chooses) {
            return files;
        }
        for start in folder.map_or_else(|| testpaths(&root), |folder| vec![folder.to_owned()]) {
            let start = self.in_suite(suite, &start);
            if !start.ancestors().take_while(|above| above.starts_with(&self.root)).any(chooses_files) {
                walk(&start, &mut files, &root);
            }
        }
        files
    }

    /// The line of the project file that defines a stage or suite.
    pub fn location_of(&self, section: &str, key: &str) -> Location {
        let text = self.file.as_deref().and_then(text_of).unwrap_or_default();
        let is_key = |line: &str, key: &str| line.trim_start().replace(['"', '\''], "").starts_with(&format!("{key}:"));
        let mut lines = (1..).zip(text.lines()).skip_while(|(_, line)| !is_key(line, section)).peekable();
        let first = lines.peek().copied();
        let (line, text) = lines.find(|(_, line)| is_key(line, key)).or(first).unwrap_or_default();
        let file = self.file.as_ref().map_or(".".to_owned(), |file| shown(file, &self.root));
        Location { file: file.into(), line, text: text.to_owned() }
    }
}

/// Gives each core a share of the items, and joins the results in order.
pub(super) fn on_all_cores<T: Sync, R: Send>(items: &[T], work: impl Fn(&[T]) -> Vec<R> + Sync) -> Vec<R> {
    let share = items.len().div_ceil(std::thread::available_parallelism().map_or(1, usize::from)).max(1);
    std::thread::scope(|scope| {
        let threads: Vec<_> = items.chunks(share).map(|share| scope.spawn(|| work(share))).collect();
        let joined = threads.into_iter().map(|thread| thread.join());
        joined.flat_map(|results| results.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

/// With line endings as Python reads them.
pub(super) fn text_of(file: &Path) -> Option<String> {
    let text = encoding_rs::UTF_8.decode(&std::fs::read(file).ok()?).0.into_owned();
    Some(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

fn mentions(file: &Path, words: &[&str]) -> bool {
    text_of(file).is_some_and(|text| words.iter().any(|word| text.contains(word)))
}

fn chooses_files(folder: &Path) -> bool {
    SETTINGS.iter().chain(&["conftest.py"]).any(|name| mentions(&folder.join(name), &CHOOSES_FILES))
}

fn testpaths(root: &Path) -> Vec<String> {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^testpaths[ \t]*[=:][ \t]*(\[[^\]]*\]|.*(?:\n[ \t]+.*)*)").expect("a valid expression")
    });
    let mut texts = SETTINGS.iter().filter_map(|name| text_of(&root.join(name)));
    let value = texts.find_map(|text| Some(SETTING.captures(&text)?[1].to_owned())).unwrap_or(".".into());
    let words = value.split(|c: char| c.is_whitespace() || "[],\"'".contains(c));
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn walk(folder: &Path, files: &mut Vec<String>, root: &Path) {
    for child in folder.read_dir().into_iter().flatten().flatten() {
        let path = child.path();
        if child.file_type().is_ok_and(|kind| kind.is_dir()) {
            if !is_passed_over(&path) && !chooses_files(&path) {
                walk(&path, files, root);
            }
        } else if is_test_file(&path) {
            files.push(shown(&path, root));
        }
    }
}

/// Whether pytest, by default, stays out of this folder.
pub(super) fn is_passed_over(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    let is_environment = || ["pyvenv.cfg", "conda-meta"].iter().any(|mark| folder.join(mark).exists());
    name.starts_with('.') || name.ends_with(".egg") || PASSED_OVER.contains(&&*name) || is_environment()
}

pub(super) fn is_test_file(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("test_") && name.ends_with(".py") || name.ends_with("_test.py")
}

fn nearest_sibling(file: &Path) -> Option<String> {
    let children = file.parent()?.read_dir().ok()?.flatten();
    let names: Vec<_> = children.filter_map(|child| child.file_name().into_string().ok()).collect();
    Some(nearest(file.file_name()?.to_str()?, names.iter().map(String::as_str), 1).first()?.to_string())
}
