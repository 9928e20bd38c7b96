//! Works out what must be collected from each suite to resolve the entries of a stage.

use std::collections::{BTreeMap, BTreeSet};

use crate::project::config::{Config, Suite};
use crate::project::lists::entry::Entry;
use crate::project::syntax::glob::PathGlob;
use crate::project::syntax::selector::prefer_folder_to_command;
use crate::runners::protocol::Filter;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

/// What to collect from one suite.
#[derive(Clone, Debug, Default)]
pub struct CollectRequest {
    /// The paths to collect. `None` means whatever the runner finds by default.
    pub paths: Option<BTreeSet<String>>,
    /// If set, only these files and folders within the paths are imported.
    pub files: Option<Vec<String>>,
    /// Files that are not imported.
    pub exclude: Vec<String>,
    /// The filter expressions that the runner must evaluate for each test.
    pub filters: BTreeSet<Filter>,
}

/// What one suite would have to collect for one entry.
struct Candidate<'c> {
    suite_name: &'c str,
    /// Whether a file, folder or command that the entry names exists in this suite.
    has_file: bool,
    /// Whether the entry is the id of one of this suite's commands.
    is_command: bool,
    paths: Vec<String>,
    filters: Vec<Filter>,
}

/// Returns the request for each suite that must be collected. A stage without `entries` takes
/// every test of every suite.
///
/// `locate(suite, path)` returns the path itself if it exists. Otherwise it returns the path that
/// was probably meant, if there is one. `expand(suite, glob)` returns the paths that match.
pub fn collect_requests(
    config: &Config,
    entries: Option<&[Entry]>,
    locate: impl Fn(&Suite, &str) -> Option<String>,
    expand: impl Fn(&Suite, &PathGlob) -> Vec<String>,
) -> BTreeMap<String, CollectRequest> {
    let Some(entries) = entries else {
        return config
            .suites
            .keys()
            .map(|name| (name.clone(), CollectRequest::default()))
            .collect();
    };
    let mut requests = BTreeMap::new();
    for entry in entries {
        let mut candidates: Vec<_> = config
            .suites_for(&entry.text)
            .into_iter()
            .map(|suite_name| Candidate::new(config, suite_name, &entry.text, &locate, &expand))
            .collect();
        // A command's id means that command alone, even if a folder has the same name.
        if candidates.iter().any(|candidate| candidate.is_command) {
            candidates.retain(|candidate| candidate.is_command);
        }
        // If some suite has the entry's file, the other suites need not be searched or built.
        if candidates.iter().any(|candidate| candidate.has_file) {
            candidates.retain(|candidate| candidate.has_file);
        }
        for candidate in candidates {
            candidate.add_to(&mut requests, config);
        }
    }
    requests
}

impl<'c> Candidate<'c> {
    fn new(
        config: &Config,
        suite_name: &'c str,
        entry_text: &str,
        locate: &impl Fn(&Suite, &str) -> Option<String>,
        expand: &impl Fn(&Suite, &PathGlob) -> Vec<String>,
    ) -> Self {
        let suite = &config.suites[suite_name];
        let runner = runner_of(suite);
        let exists = |path: &str| locate(suite, path).is_some_and(|located| located == path);
        let selector = prefer_folder_to_command(entry_text, exists);
        let query = runner.parse_entry(suite, &selector).unwrap_or_default();
        let files = named_files(suite.without_prefix(entry_text), &query.paths, exists);
        let mut has_file = false;
        let mut paths = Vec::new();
        for file in files {
            let glob = query.globs.iter().find(|(path, _)| path_of(path) == file);
            let matches = match glob {
                _ if exists(file) => vec![file.to_owned()],
                Some((_, glob)) => expand(suite, glob),
                None => Vec::new(),
            };
            has_file |= !matches.is_empty();
            if matches.is_empty()
                && let Some(similar_path) = locate(suite, file)
            {
                paths.push(similar_path);
            }
            paths.extend(matches);
        }
        Self {
            suite_name,
            has_file: (has_file && runner.names_are_paths())
                || runner.selects_declared_test(suite, entry_text),
            is_command: suite.command(suite.without_prefix(entry_text)).is_some(),
            paths,
            filters: query.filters,
        }
    }

    fn add_to(self, requests: &mut BTreeMap<String, CollectRequest>, config: &Config) {
        let collects_by_path = runner_of(&config.suites[self.suite_name]).names_are_paths();
        if collects_by_path && self.paths.is_empty() {
            return;
        }
        let request = requests.entry(self.suite_name.to_owned()).or_default();
        if collects_by_path {
            request.paths.get_or_insert_default().extend(self.paths);
        }
        request.filters.extend(self.filters);
    }
}

/// The files and folders that an entry may name.
///
/// The entry can be read as one test's name, whose path may contain spaces, or as a selector with
/// `selector_paths`. Both readings count unless the disk shows that the first is the right one.
fn named_files<'t>(
    name: &'t str,
    selector_paths: &'t [String],
    exists: impl Fn(&str) -> bool,
) -> Vec<&'t str> {
    let file_of_name = path_of(name);
    let mut files = Vec::new();
    if exists(file_of_name) {
        files.push(file_of_name);
        if selector_paths.len() < 2 || file_of_name.contains(' ') {
            return files;
        }
    }
    files.extend(selector_paths.iter().map(|path| path_of(path)));
    if files.is_empty() {
        files.push(file_of_name);
    }
    files
}
