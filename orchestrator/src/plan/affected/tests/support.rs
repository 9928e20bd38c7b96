//! A checkout in memory, and decisions over it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::plan::affected::checkout::{ABSENT, Checkout};
use crate::plan::affected::decision::{Candidate, Mode};
use crate::plan::affected::record::{Aspect, Conditions, GroupIndex, Pass, Record};
use crate::plan::affected::selector::{Selection, Selector};
use crate::project::python::definitions::{self, Definitions};

/// The text of each file, by its path. The text also serves as the file's state.
#[derive(Clone, Debug, Default)]
pub struct Files(pub BTreeMap<String, String>);

impl Checkout for Files {
    fn state(&self, _: Aspect, path: &str) -> String {
        self.0.get(path).map_or(ABSENT, String::as_str).to_owned()
    }

    fn definitions(&self, paths: &[&str]) -> Vec<Option<Arc<Definitions>>> {
        let read = |path: &&str| definitions::read(path, self.0.get(*path)?).map(Arc::new);
        paths.iter().map(read).collect()
    }

    fn holds_text(&self, path: &str, lowercase_text: &str) -> bool {
        self.0[path].to_lowercase().contains(lowercase_text)
    }

    fn variable_named_in<'v>(&self, path: &str, variables: &[&'v str]) -> Option<&'v str> {
        let mut variables = variables.iter().copied();
        variables.find(|&name| self.0[path].contains(name))
    }
}

pub fn candidate(id: &str) -> Candidate<'_> {
    Candidate {
        id,
        tie: None,
        timeout_s: None,
        must_run: None,
    }
}

pub fn pass(group: GroupIndex, seconds: f64) -> Pass {
    Pass {
        group,
        seconds,
        timeout_s: None,
        commit: None,
    }
}

pub fn select(candidates: &[Candidate], record: &Record, files: &Files) -> Selection {
    let mut selector = Selector::new(candidates, Conditions::default(), files);
    selector.add_record(0, record);
    selector.finish(Mode::Reuse)
}
