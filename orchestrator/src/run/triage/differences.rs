//! Finds what differs between the red run and a trial here, apart from chance.

use std::collections::BTreeSet;
use std::path::Path;

use walkdir::WalkDir;

use super::caches::{Period, creation_time};
use crate::host::files::is_python_environment;
use crate::project::Project;
use crate::project::disk::git::{self, Checkout};
use crate::project::disk::git_history::is_mentioned;
use crate::project::disk::outside_inputs::{fingerprints_of_variables, is_read_by_tools};
use crate::results::journal::Journal;
use crate::results::journal::record::Record;
use crate::results::journal::stints::host_of;
use crate::run::session::stage_session::host_name;

/// The user's checkout before the first trial.
pub struct Surroundings<'p> {
    root: &'p Path,
    checkout: Option<Checkout>,
    /// The Unix times at which the files that git ignores were created, in ascending order.
    creation_times: Vec<f64>,
}

impl<'p> Surroundings<'p> {
    /// `results` is the folder of the red run.
    pub fn of(project: &'p Project, results: &Path) -> Self {
        let own_folders = [results.canonicalize().ok(), project.state_dir().ok()];
        let may_matter = |path: &Path| {
            let is_own = own_folders.iter().flatten().any(|own| own == path);
            !is_own
                && !path.ends_with("__pycache__")
                && !path.ends_with(".pytest_cache")
                && !is_python_environment(path)
        };
        let mut creation_times = Vec::new();
        for ignored in git::ignored_paths(&project.root) {
            let Ok(path) = project.root.join(ignored).canonicalize() else {
                continue;
            };
            let walk = WalkDir::new(path).into_iter();
            for entry in walk
                .filter_entry(|entry| !entry.file_type().is_dir() || may_matter(entry.path()))
                .flatten()
            {
                let metadata = entry.metadata().ok();
                creation_times.extend(metadata.as_ref().and_then(creation_time));
            }
        }
        creation_times.sort_by(f64::total_cmp);
        Self {
            root: &project.root,
            checkout: git::checkout(&project.root),
            creation_times,
        }
    }

    /// Why a pass here need not mean that the test would pass where it failed, if there is a reason.
    pub fn difference_from(&self, journal: &Journal) -> Option<String> {
        let begin = &journal.begin;
        let is_same_code = self.checkout.as_ref().is_some_and(|checkout| {
            begin.commit.as_ref() == Some(&checkout.commit) && begin.changes == checkout.edits_hash
        });
        if !is_same_code {
            return Some("this checkout has other code than the run had".to_owned());
        }
        let host = host_of(journal);
        if host != host_name() {
            return Some(format!("the run was on another machine, {host}"));
        }
        let name = self.changed_variable(journal)?;
        Some(format!("the run had another value of the variable {name}"))
    }

    fn changed_variable(&self, journal: &Journal) -> Option<String> {
        let then = &journal.begin.variables;
        // A journal of an earlier release has none.
        if then.is_empty() {
            return None;
        }
        let now = fingerprints_of_variables();
        let names: BTreeSet<_> = then.keys().chain(now.keys()).collect();
        let mut changed = names
            .into_iter()
            .filter(|&name| then.get(name) != now.get(name));
        changed
            .find(|name| is_read_by_tools(name) || is_mentioned(self.root, name))
            .cloned()
    }

    /// Whether a failed attempt of the test has left a file here, such as a cache, which a new
    /// checkout of the same commit would not have.
    pub fn has_files_left_during(&self, attempts: &[Period]) -> bool {
        let is_clean = self
            .checkout
            .as_ref()
            .is_some_and(|checkout| !checkout.dirty);
        let has_new_file = |Period(times): &Period| {
            let first_since = self
                .creation_times
                .partition_point(|time| time < times.start());
            self.creation_times
                .get(first_since)
                .is_some_and(|time| time <= times.end())
        };
        is_clean && attempts.iter().any(has_new_file)
    }
}

pub fn periods_of_attempts(test: &str, journal: &Journal) -> Vec<Period> {
    let Ok(began) = journal.begin.started.parse::<jiff::Timestamp>() else {
        return Vec::new();
    };
    let began = began.as_duration().as_secs_f64();
    let mut started = began;
    let mut periods = Vec::new();
    for line in &journal.lines {
        match &line.record {
            Record::Start { .. } => started = began + line.at,
            Record::End(attempt) if attempt.test == test => {
                periods.push(Period::between(started, began + line.at));
            }
            _ => {}
        }
    }
    periods
}
