//! Collects once for many stages, for the commands that look at a project and run no test.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::plan::check::collected::{Collections, Survey, is_confirmed_by, part_filters};
use crate::plan::check::subject::{Staged, Subject};
use crate::plan::select::wanted::{Wanted, wanted};
use crate::project::Project;
use crate::project::lists::entry::Entry;
use crate::results::journal::record::Settings;
use crate::run::session::state::{Session, seed};

/// All that `check` needs of stages that collect alike. The second look at a file that shows whether its ids
/// are stable comes free where it is collected both as listed and with its whole suite.
pub fn survey<'s>(
    project: &Project,
    subject: &Subject,
    stages: Vec<&'s Staged>,
) -> Result<Survey<'s>> {
    let session = session(project, &stages)?;
    let mut of_lists = session.wanted_by(Some(
        &[entries(&stages), subject.unreached.clone()].concat(),
    ));
    for wanted in of_lists.values_mut() {
        wanted
            .filters
            .extend(Vec::from_iter(wanted.filters.iter().flat_map(part_filters)));
    }
    let takes_all = stages.iter().any(|one| one.entries.is_none());
    let of_suites = if subject.complete || takes_all {
        session.wanted_by(None)
    } else {
        BTreeMap::new()
    };
    session.set_up(|suite| of_lists.contains_key(suite) || of_suites.contains_key(suite))?;
    let listed = session.collect_without_setup(of_lists.clone())?;
    let whole = session.collect_without_setup(of_suites.clone())?;
    let again = |mut wanted: BTreeMap<String, Wanted>, own: &Collections, other: &Collections| {
        wanted.retain(|suite, _| !is_confirmed_by(&own[suite], other.get(suite)));
        session.collect_without_setup(wanted)
    };
    let listed_again = again(of_lists, &listed, &whole)?;
    let whole_again = if takes_all {
        again(of_suites, &whole, &listed)?
    } else {
        BTreeMap::new()
    };
    Ok(Survey {
        stages,
        listed,
        whole,
        listed_again,
        whole_again,
    })
}

/// One collection for stages that collect alike, and that all have a context or all have none.
pub fn collect(project: &Project, stages: &[&Staged]) -> Result<Collections> {
    let session = session(project, stages)?;
    session.collect(
        session.wanted_by(
            stages[0]
                .entries
                .as_ref()
                .map(|_| entries(stages))
                .as_deref(),
        ),
    )
}

fn session<'p>(project: &'p Project, stages: &[&Staged]) -> Result<Session<'p>> {
    Session::new(
        project,
        stages[0].stage.clone(),
        Settings {
            seed: seed(),
            ..Settings::default()
        },
    )
}

fn entries(stages: &[&Staged]) -> Vec<Entry> {
    let all = stages.iter().flat_map(|one| one.entries.iter().flatten());
    BTreeMap::from_iter(all.map(|entry| (&entry.text, entry)))
        .into_values()
        .cloned()
        .collect()
}

impl Session<'_> {
    fn wanted_by(&self, entries: Option<&[Entry]>) -> BTreeMap<String, Wanted> {
        wanted(&self.project.config, entries, |suite, path| {
            self.locate(suite, path)
        })
    }
}
