//! What ci-run must know about a kind of suite. `plan/`, and the folders that import it, use this
//! trait and name no particular runner.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;

use super::protocol::Filter;
use super::query::Query;
use crate::error::Result;
use crate::project::Project;
use crate::project::config::Suite;
use crate::project::syntax::glob::folders_around;
use crate::project::syntax::selector::{is_id_with_parameters, path_of};

const DESCRIBE_PYTHON: &str = include_str!("installed.py");

/// What a worker's command line depends on. The rest, such as the paths to collect, travels in the
/// first order.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub python: &'a OsStr,
    /// The worker's working directory, as an absolute path.
    pub root: &'a Path,
    pub args: &'a [String],
    pub wrapper: &'a [String],
    /// The globs of the suite's files, if they register themselves.
    pub registered: &'a [String],
    /// The folder that all processes of the suite share, as an absolute path.
    pub shared_folder: &'a Path,
    /// Stop in the debugger where a test fails.
    pub pdb: bool,
}

/// The `classname` and `name` of a JUnit test case.
#[derive(Debug, PartialEq, Eq)]
pub struct JunitNames {
    pub class: String,
    pub name: String,
}

/// A test framework, as ci-run drives it.
///
/// A *name* here is the runner's own, without the suite's prefix: a test's, or that of a function,
/// class, file or folder that holds tests. The defaults suit a runner whose names look like
/// pytest's, `path::Class::test[parameters]`.
pub trait Runner: Sync {
    /// The value of `runner:` in the project file.
    fn name(&self) -> &'static str;

    // Launching

    /// The command that starts a process of the suite. That process connects to the socket in
    /// `CI_RUN_CONTROL`.
    fn command(&self, launch: &Launch) -> Result<Vec<OsString>>;

    /// Runs the worker or helper that `mode` names, if this binary holds it for this runner.
    ///
    /// `mode` is the first argument of this process, which [`Self::command`] has chosen. See
    /// [`super::builtin_worker`] for the rest.
    fn serve(&self, _mode: &str) -> Option<io::Result<()>> {
        None
    }

    /// A command whose output changes when the suite's interpreter, packages or compiler change.
    fn describe_installation(&self, python: &OsStr, repository: &Path) -> Vec<OsString> {
        vec![
            python.into(),
            "-c".into(),
            DESCRIBE_PYTHON.into(),
            repository.into(),
        ]
    }

    /// Whether a worker runs many tests in one process, under a controller that stands for the
    /// whole session.
    fn has_sessions(&self) -> bool {
        false
    }

    /// Whether the suite's workers know only the files that they were started for.
    fn imports_own_files(&self, suite: &Suite) -> bool {
        self.has_sessions() && (!suite.import_all || suite.worker_per.is_some())
    }

    /// Whether a stage's `args` are added to the suite's.
    fn takes_stage_args(&self) -> bool {
        false
    }

    /// Whether one attempt at a benchmark takes all of its samples, so that ci-run need not run it
    /// again for more.
    fn takes_all_samples(&self) -> bool {
        false
    }

    // Selectors

    /// Whether the runner can evaluate this kind of filter expression.
    fn understands(&self, _filter: &Filter) -> bool {
        false
    }

    /// Reads paths and options, as the runner takes them on its command line.
    fn parse_selector(&self, suite: &Suite, text: &str) -> Result<Query, String> {
        Query::from_pytest_arguments(suite, text)
    }

    /// Reads an entry of a list, which is either one test's id or a selector.
    fn parse_entry(&self, suite: &Suite, text: &str) -> Result<Query, String> {
        let name = suite.without_prefix(text);
        if suite.exact || is_id_with_parameters(name) {
            return Ok(Query::of_name(name));
        }
        self.parse_selector(suite, text)
    }

    /// Lists test files without starting the runner: those in `folder`, or else in the runner's
    /// default places. In doubt, it leaves a file out.
    fn find_test_files(
        &self,
        _project: &Project,
        _suite: &str,
        _folder: Option<&str>,
    ) -> Vec<String> {
        Vec::new()
    }

    /// The names of all the suite's tests, if the project file itself lists them.
    fn declared_tests<'s>(&self, _suite: &'s Suite) -> Option<Vec<&'s str>> {
        None
    }

    /// Whether an entry selects one of the [`Self::declared_tests`].
    fn selects_declared_test(&self, suite: &Suite, entry: &str) -> bool {
        let Some(names) = self.declared_tests(suite) else {
            return false;
        };
        let query = self.parse_entry(suite, entry).unwrap_or_default();
        let covers_a_test = |path: &String| names.iter().any(|name| self.covers(path, name));
        query.paths.iter().any(covers_a_test)
    }

    // Names

    /// Whether a name starts with the path of a file under the suite's root.
    fn names_are_paths(&self) -> bool {
        true
    }

    /// Whether each file is one test.
    fn runs_whole_files(&self) -> bool {
        false
    }

    /// The start of the name that says where the test is: its file, or its binary.
    fn file<'n>(&self, name: &'n str) -> &'n str {
        name.split_once("::").map_or(name, |(file, _)| file)
    }

    /// `file::Class`, with the outermost class where classes nest.
    fn class<'n>(&self, name: &'n str) -> Option<&'n str> {
        let file = self.file(name);
        let inside_file = self.function(name)[file.len()..].strip_prefix("::")?;
        let (class, _) = inside_file.split_once("::")?;
        Some(&name[..file.len() + "::".len() + class.len()])
    }

    /// The name without its parameters, which may hold any text.
    fn function<'n>(&self, name: &'n str) -> &'n str {
        let file_end = self.file(name).len();
        match name[file_end..].find('[') {
            Some(bracket) => &name[..file_end + bracket],
            None => name,
        }
    }

    /// The names that cover a test, narrowest first: its own, its function, each class or module
    /// around it, its file.
    ///
    /// Each is a prefix of `name`.
    fn covering_names<'n>(&self, name: &'n str) -> Vec<&'n str> {
        let original = without_copy_number(name);
        // A binary's id may hold `::`, and a path may hold `[`, so the search starts after the
        // file.
        let file_end = self.file(original).len();
        let mut ends = vec![file_end];
        ends.extend(scope_ends(original, file_end));
        ends.extend([original.len(), name.len()]);
        ends.dedup();
        ends.into_iter().rev().map(|end| &name[..end]).collect()
    }

    /// Whether `outer` stands for `name` or for something that holds it. Entries, waivers and flags
    /// all use this rule.
    ///
    /// `outer` is one of [`Self::covering_names`], or a folder. "" and "." cover everything.
    fn covers(&self, outer: &str, name: &str) -> bool {
        if is_folder_of(outer, name) {
            return true;
        }
        name.starts_with(outer) && self.covering_names(name).contains(&outer)
    }

    /// The argument through which one of the query's paths selects the name, if it does. That is
    /// the path itself, or what a shell would have expanded it to.
    fn argument_for(&self, query: &Query, path: &str, name: &str) -> Option<String> {
        if self.covers(path, name) {
            return Some(path.to_owned());
        }
        let matched = query.globs.get(path)?.match_around(self.file(name))?;
        let inside_file = &path[path_of(path).len()..];
        let argument = format!("{matched}{inside_file}");
        self.covers(&argument, name).then_some(argument)
    }

    /// Whether the query's `--ignore` or `--ignore-glob` leaves the name out.
    fn ignores(&self, query: &Query, name: &str) -> bool {
        let file = self.file(name);
        let mut ignored: Vec<&str> = query.ignore.iter().map(String::as_str).collect();
        ignored.retain(|path| self.covers(path, name));
        for path in folders_around(file).chain([file]) {
            if query.ignore_globs.iter().any(|glob| glob.matches(path)) {
                ignored.push(path);
            }
        }
        if ignored.is_empty() {
            return false;
        }
        // pytest ignores only what it finds below an argument, and never an argument itself.
        let paths = query.paths.iter();
        let arguments: Vec<_> = paths
            .filter_map(|path| self.argument_for(query, path, name))
            .collect();
        let ignores_below =
            |argument: &String| ignored.iter().any(|path| !self.covers(path, argument));
        !arguments.is_empty() && arguments.iter().all(ignores_below)
    }

    /// Whether the query ignores or deselects the name, and so leaves it out.
    fn leaves_out(&self, query: &Query, name: &str) -> bool {
        // pytest's --deselect matches any prefix of an id, while its --ignore matches whole paths.
        let is_deselected = query.deselect.iter().any(|start| name.starts_with(start));
        is_deselected || self.ignores(query, name)
    }

    /// The names that the runner's own JUnit report gives a test, whose id is `file` and then
    /// `rest`. Here `file` includes the suite's prefix.
    fn junit_names(&self, file: &str, rest: &str) -> JunitNames {
        let module = file.strip_suffix(".py").unwrap_or(file).replace('/', ".");
        let before_parameters = rest.split('[').next().unwrap_or(rest);
        match before_parameters.rfind("::") {
            Some(last) => JunitNames {
                class: module + &rest[..last].replace("::", "."),
                name: rest[last + "::".len()..].to_owned(),
            },
            None => JunitNames {
                class: module,
                name: format!("{file}{rest}"),
            },
        }
    }
}

/// The id that the runner gave a test. Where it gave several tests one id, the later ones are
/// `ID[#2]`, `ID[#3]`...
pub fn without_copy_number(id: &str) -> &str {
    match id.strip_suffix(']').and_then(|rest| rest.rsplit_once("[#")) {
        Some((original, number)) if number.parse::<u32>().is_ok_and(|number| number >= 2) => {
            original
        }
        _ => id,
    }
}

/// Whether `folder` is the root, or a folder on the path that `name` starts with.
pub fn is_folder_of(folder: &str, name: &str) -> bool {
    if matches!(folder, "" | ".") {
        return true;
    }
    let is_followed_by_slash = name
        .strip_prefix(folder)
        .is_some_and(|rest| rest.starts_with('/'));
    is_followed_by_slash && !folder.contains("::")
}

/// The offsets, from `start` on, at which a class, a module or a function ends. Text inside
/// brackets ends nothing.
fn scope_ends(name: &str, start: usize) -> Vec<usize> {
    let bytes = name.as_bytes();
    let mut ends = Vec::new();
    let mut open_brackets = 0_usize;
    for (offset, &byte) in bytes.iter().enumerate().skip(start) {
        let starts_parameters = byte == b'[' && !bytes[..offset].ends_with(b"]");
        let starts_inner_name = bytes[offset..].starts_with(b"::");
        if open_brackets == 0 && (starts_parameters || starts_inner_name) {
            ends.push(offset);
        }
        match byte {
            b'[' => open_brackets += 1,
            b']' => open_brackets = open_brackets.saturating_sub(1),
            _ => {}
        }
    }
    ends
}
