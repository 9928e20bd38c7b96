//! Collects once for many stages, for the commands that inspect a project and run no test.
//!
//! The stages of one call must collect alike: they give their runners the same arguments and
//! environment, so the first stage can represent them all.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::plan::check::collected::{CollectedGroup, Collections, is_confirmed_by, part_filters};
use crate::plan::check::input::{CheckInput, StageWithEntries};
use crate::plan::select::collect_request::CollectRequest;
use crate::project::Project;
use crate::project::lists::entry::Entry;
use crate::results::journal::record::Settings;
use crate::run::session::stage_session::{Session, python_hash_seed};

/// Makes all the collections that `check` needs for these stages.
///
/// Each file is collected twice, to show whether its ids are stable. That takes no extra collection
/// if the file is collected both for its entries and with its whole suite.
pub fn collect_for_check<'s>(
    project: &Project,
    input: &CheckInput,
    stages: Vec<&'s StageWithEntries>,
) -> Result<CollectedGroup<'s>> {
    let session = open_session(project, &stages)?;
    let mut entries = distinct_entries(&stages);
    entries.extend_from_slice(&input.unselected_entries);
    let mut listed_requests = session.requests_for_entries(Some(&entries));
    for request in listed_requests.values_mut() {
        let added: Vec<_> = request.filters.iter().flat_map(part_filters).collect();
        request.filters.extend(added);
    }
    let a_stage_takes_all_tests = stages.iter().any(|stage| stage.entries.is_none());
    let whole_suite_requests = if input.is_whole_project || a_stage_takes_all_tests {
        session.requests_for_entries(None)
    } else {
        BTreeMap::new()
    };

    session.set_up(|suite| {
        listed_requests.contains_key(suite) || whole_suite_requests.contains_key(suite)
    })?;
    let listed = session.collect(listed_requests.clone())?;
    let whole = session.collect(whole_suite_requests.clone())?;
    let listed_again = collect_unconfirmed(&session, listed_requests, &listed, &whole)?;
    let whole_again = if a_stage_takes_all_tests {
        collect_unconfirmed(&session, whole_suite_requests, &whole, &listed)?
    } else {
        BTreeMap::new()
    };
    Ok(CollectedGroup {
        stages,
        listed,
        whole,
        listed_again,
        whole_again,
    })
}

/// Collects again each suite of `first` for which `other` does not have the same ids.
fn collect_unconfirmed(
    session: &Session,
    mut requests: BTreeMap<String, CollectRequest>,
    first: &Collections,
    other: &Collections,
) -> Result<Collections> {
    requests.retain(|suite, _| !is_confirmed_by(&first[suite], other.get(suite)));
    session.collect(requests)
}

/// Makes one collection for these stages. Either all of them must have a context, or none.
pub fn collect_for_stages(project: &Project, stages: &[&StageWithEntries]) -> Result<Collections> {
    let session = open_session(project, stages)?;
    let requests = if stages[0].entries.is_some() {
        session.requests_for_entries(Some(&distinct_entries(stages)))
    } else {
        session.requests_for_entries(None)
    };
    session.set_up_and_collect(requests)
}

fn open_session<'p>(project: &'p Project, stages: &[&StageWithEntries]) -> Result<Session<'p>> {
    let settings = Settings {
        seed: python_hash_seed(),
        ..Settings::default()
    };
    Session::new(project, stages[0].definition.clone(), settings)
}

/// The entries of all stages, with one entry for each text.
fn distinct_entries(stages: &[&StageWithEntries]) -> Vec<Entry> {
    let by_text: BTreeMap<_, _> = stages
        .iter()
        .flat_map(|stage| stage.entries.iter().flatten())
        .map(|entry| (&entry.text, entry))
        .collect();
    by_text.into_values().cloned().collect()
}
