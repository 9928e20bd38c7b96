//! Searches a range of commits for the one that broke a test, as `git bisect` does.
//!
//! A commit that touches nothing which the test used behaves like its parent, and is not tried.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use crate::project::changes::Commit;

/// After this many commits at which the test cannot be judged, the search gives up.
const MAX_UNCLEAR: usize = 8;

/// How the test does at a commit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Good,
    Bad,
    /// It cannot be run there, or fails in a third way.
    Unclear,
}

#[derive(Debug, PartialEq)]
pub enum Answer<'c> {
    Try(&'c str),
    /// One of these commits broke the test, newest first.
    Among(Vec<&'c str>),
    /// The test is good at the newest commit.
    NoCommit,
    /// The test is bad even at the oldest commit that could be tried.
    Older,
}

pub struct CommitSearch<'c> {
    /// Each commit comes before its parents.
    commits: &'c [Commit],
    /// Whether the test is known to be good before the oldest of them.
    has_good_start: bool,
    states: HashMap<&'c str, State>,
    /// The files that the test used in any trial, or `None` as long as no trial has shown them.
    used: Option<BTreeSet<PathBuf>>,
    /// The test may depend on other files too, as on the sources of a build.
    may_use_more: bool,
}

impl<'c> CommitSearch<'c> {
    pub fn new(commits: &'c [Commit], has_good_start: bool) -> Self {
        Self {
            commits,
            has_good_start,
            states: HashMap::new(),
            used: None,
            may_use_more: false,
        }
    }

    pub fn record(&mut self, commit: &'c str, state: State) {
        self.states.insert(commit, state);
    }

    /// Adds the files that a trial used. `are_all` says that the test depends on no other.
    pub fn add_used(&mut self, files: &BTreeSet<PathBuf>, are_all: bool) {
        self.used
            .get_or_insert_default()
            .extend(files.iter().cloned());
        self.may_use_more |= !are_all;
    }

    /// Call this after a trial whose files are unknown.
    pub fn expect_more_used(&mut self) {
        self.may_use_more = true;
    }

    pub fn next(&self) -> Answer<'c> {
        let candidates = self.candidates();
        let state_of = |commit: &Commit| self.states.get(commit.id.as_str()).copied();
        let unclear = self
            .states
            .values()
            .filter(|&&state| state == State::Unclear);
        if unclear.count() >= MAX_UNCLEAR {
            return Answer::Among(candidates.iter().map(|commit| commit.id.as_str()).collect());
        }
        let mut untried = candidates.clone();
        untried.retain(|commit| state_of(commit).is_none());
        let mut suspects = untried.clone();
        suspects.retain(|commit| self.touches_used_file(commit));
        if !suspects.is_empty() {
            return Answer::Try(self.choose(&suspects));
        }

        let bad = candidates
            .iter()
            .find(|commit| state_of(commit) == Some(State::Bad));
        let is_explained = bad.is_some_and(|bad| self.touches_used_file(bad)) && !self.may_use_more;
        if !is_explained && !untried.is_empty() {
            // If the suspect is to blame, one trial of the commit before it proves that.
            let has_suspect = bad.is_none_or(|bad| self.touches_used_file(bad));
            return Answer::Try(if has_suspect {
                &untried[0].id
            } else {
                self.choose(&untried)
            });
        }
        if !self.has_good_end() {
            return Answer::Older;
        }
        let tried = candidates
            .iter()
            .filter(|commit| state_of(commit).is_some());
        let ids: Vec<_> = tried.map(|commit| commit.id.as_str()).collect();
        if ids.is_empty() {
            Answer::NoCommit
        } else {
            Answer::Among(ids)
        }
    }

    pub fn has_bad(&self) -> bool {
        self.states.values().any(|&state| state == State::Bad)
    }

    fn has_good_end(&self) -> bool {
        self.has_good_start || self.states.values().any(|&state| state == State::Good)
    }

    /// Halves the range. While that has no good end, the steps back double instead, since a recent
    /// commit is likelier, and an old one may not even build.
    fn choose(&self, commits: &[&'c Commit]) -> &'c str {
        let index = if self.has_good_end() {
            commits.len() / 2
        } else {
            (1_usize << self.states.len().min(20)) / 2 - usize::from(!self.states.is_empty())
        };
        &commits[index.min(commits.len() - 1)].id
    }

    fn touches_used_file(&self, commit: &Commit) -> bool {
        let Some(used) = &self.used else {
            return true;
        };
        // A submodule is one path in a commit, and a folder among the used files.
        let is_used = |file: &PathBuf| {
            let mut from_file = used.range::<PathBuf, _>(file..);
            from_file.next().is_some_and(|path| path.starts_with(file))
        };
        commit.files.iter().any(is_used)
    }

    /// The oldest bad commit and its ancestors, without those of any good commit.
    fn candidates(&self) -> Vec<&'c Commit> {
        let with_state = |wanted| {
            let commits = self.commits.iter();
            commits.filter(move |commit| self.states.get(commit.id.as_str()) == Some(&wanted))
        };
        let cleared = self.ancestors_of(with_state(State::Good));
        let oldest_bad = with_state(State::Bad).next_back();
        let suspected = oldest_bad.map(|bad| self.ancestors_of([bad]));
        self.commits
            .iter()
            .filter(|commit| !cleared.contains(commit.id.as_str()))
            .filter(|commit| {
                suspected
                    .as_ref()
                    .is_none_or(|ids| ids.contains(commit.id.as_str()))
            })
            .collect()
    }

    /// A commit counts among its own ancestors.
    fn ancestors_of(&self, tips: impl IntoIterator<Item = &'c Commit>) -> HashSet<&'c str> {
        let mut ids: HashSet<_> = tips.into_iter().map(|commit| commit.id.as_str()).collect();
        for commit in self.commits {
            if ids.contains(commit.id.as_str()) {
                ids.extend(commit.parents.iter().map(String::as_str));
            }
        }
        ids
    }
}
