//! Finds the commit that broke each test, for `--culprit`.

use super::case::Case;
use super::laboratory::{Laboratory, Site};
use super::rules::commit_search::{Answer, CommitSearch, State};
use super::rules::failure::{Failure, Observation};
use super::rules::inquiry::{Company, Side};
use crate::error::{Error, Result};
use crate::host::text::counted;
use crate::project::changes::Commit;
use crate::project::disk::{git, git_history};
use crate::results::triage::{Label, short_commit};

/// How far before the base a search goes.
const MAX_OLD_COMMITS: &str = "--max-count=1000";
const MAX_NAMED_COMMITS: usize = 5;

/// The search for one test.
struct Search<'c> {
    case: usize,
    company: Company,
    /// The failure whose beginning is wanted.
    failure: Failure,
    /// How the test fails on the base, if that is another way.
    earlier_failure: Option<Failure>,
    commits: CommitSearch<'c>,
    /// The commits that are known not to run the test.
    lacking: Vec<String>,
    is_absent_on_base: bool,
}

pub fn find_all(laboratory: &mut Laboratory, cases: &mut [Case]) -> Result<()> {
    let root = &laboratory.project.root;
    let top = git::top_level(root).unwrap_or(root);
    let own = git_history::commits(top, &[&format!("{}..HEAD", laboratory.base)])?;
    let old = git_history::commits(top, &["--first-parent", MAX_OLD_COMMITS, laboratory.base])?;
    let is_clean = git::checkout(root).is_some_and(|checkout| !checkout.dirty);

    let mut searches = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        searches.extend(Search::begin(index, case, &own, &old, is_clean));
    }
    match run_searches(laboratory, cases, &mut searches) {
        // The searches that have not ended say so below.
        Err(Error::OutOfTime) => {}
        result => result?,
    }
    for search in &searches {
        let case = &mut cases[search.case];
        let answer = search.commits.next();
        case.commit = match &answer {
            Answer::Among(ids) if ids.len() == 1 && search.commits.has_bad() => {
                Some(ids[0].to_owned())
            }
            _ => None,
        };
        let found = own
            .iter()
            .chain(&old)
            .find(|commit| Some(&commit.id) == case.commit.as_ref());
        case.commit_evidence = Some(match found {
            Some(commit) => {
                let verb = if search.is_first_to_run_test(commit, laboratory.base) {
                    "first runs it under this id, and it fails from then on"
                } else {
                    "broke it"
                };
                format!("{} {verb}: {}", short_commit(&commit.id), commit.subject)
            }
            None => describe(&answer),
        });
    }
    share_within_causes(cases);
    Ok(())
}

fn describe(answer: &Answer) -> String {
    match answer {
        Answer::Try(_) => "the time budget ran out".to_owned(),
        Answer::NoCommit => "no commit: it fails only with the uncommitted changes".to_owned(),
        Answer::Older => "it fails at the oldest commit that could be tried".to_owned(),
        Answer::Among(ids) => {
            let named: Vec<_> = ids
                .iter()
                .take(MAX_NAMED_COMMITS)
                .map(|id| short_commit(id))
                .collect();
            format!(
                "one of {}, at some of which it cannot be judged: {}",
                counted(ids.len(), "commit"),
                named.join(", ")
            )
        }
    }
}

/// A test that had no search gets the commit of its cause, if all searches for that agree.
fn share_within_causes(cases: &mut [Case]) {
    for cause in cases.chunk_by_mut(|left, right| left.cause == right.cause) {
        let searched: Vec<_> = cause
            .iter()
            .filter(|case| case.commit_evidence.is_some())
            .collect();
        let Some(first) = searched.first() else {
            continue;
        };
        if searched.iter().all(|case| case.commit == first.commit) {
            let commit = first.commit.clone();
            let evidence = first.commit_evidence.clone();
            for case in cause.iter_mut().filter(|case| case.like.is_some()) {
                case.commit.clone_from(&commit);
                case.commit_evidence.clone_from(&evidence);
            }
        }
    }
}

/// All searches that want a commit try it while it is checked out.
fn run_searches(
    laboratory: &mut Laboratory,
    cases: &[Case],
    searches: &mut [Search],
) -> Result<()> {
    for search in searches.iter_mut() {
        search.learn_used_files(laboratory, &cases[search.case])?;
    }
    loop {
        let wanted = searches
            .iter()
            .find_map(|search| match search.commits.next() {
                Answer::Try(commit) => Some(commit),
                _ => None,
            });
        let Some(commit) = wanted else {
            return Ok(());
        };
        for search in searches.iter_mut() {
            if search.commits.next() == Answer::Try(commit) {
                let state = search.judge(laboratory, &cases[search.case], commit)?;
                search.commits.record(commit, state);
            }
        }
    }
}

impl<'c> Search<'c> {
    /// Returns `None` for a test that does not fail every time, which no search could follow.
    fn begin(
        index: usize,
        case: &Case,
        own: &'c [Commit],
        old: &'c [Commit],
        is_clean: bool,
    ) -> Option<Self> {
        let conclusion = case.conclusion.as_ref()?;
        let company = conclusion.fails_in?;
        let inquiry = &case.inquiry;
        let seen_in = if company == Company::Culprits {
            Company::Part
        } else {
            company
        };
        let failure = (*inquiry.usual_failures(Side::Here, seen_in).first()?).clone();
        let on_base = inquiry
            .usual_failures(Side::Base, company)
            .first()
            .copied()
            .cloned();
        let always_fails_on_base = on_base.is_some() && inquiry.tally(Side::Base).passed == 0;
        let is_old = match conclusion.label {
            Label::New => false,
            Label::BrokenOnBase => true,
            Label::NeedsEarlierTests => always_fails_on_base,
            Label::Flaky | Label::Unknown => return None,
        };
        let range = if is_old { old } else { own };
        let mut commits = CommitSearch::new(range, !is_old);
        if let Some(newest) = range.first().filter(|_| is_old || is_clean) {
            commits.record(&newest.id, State::Bad);
        }
        Some(Self {
            case: index,
            company,
            failure,
            earlier_failure: on_base.filter(|_| !is_old && always_fails_on_base),
            commits,
            lacking: Vec::new(),
            is_absent_on_base: inquiry.is_absent_on_base(),
        })
    }

    /// A trial on the base shows which files matter. A stored result may have spared it so far.
    fn learn_used_files(&mut self, laboratory: &mut Laboratory, case: &Case) -> Result<()> {
        let mut used = case.used_on_base.clone();
        if !case
            .inquiry
            .trials
            .iter()
            .any(|trial| trial.0 == Side::Base)
        {
            used = laboratory
                .try_test(Site::Base, case, case.workers(self.company))?
                .used;
        }
        match used {
            Some(used) => self.commits.add_used(&used.files, used.are_all),
            None => self.commits.expect_more_used(),
        }
        Ok(())
    }

    /// One flake would lead the search astray, so a failure counts only once it has come twice.
    fn judge(&mut self, laboratory: &mut Laboratory, case: &Case, commit: &str) -> Result<State> {
        let mut states = Vec::new();
        loop {
            let result =
                laboratory.try_test(Site::Commit(commit), case, case.workers(self.company))?;
            match &result.used {
                Some(used) => self.commits.add_used(&used.files, used.are_all),
                None => self.commits.expect_more_used(),
            }
            let state = match &result.observation {
                Observation::Passed => return Ok(State::Good),
                Observation::Absent(_) => {
                    self.lacking.push(commit.to_owned());
                    return Ok(State::Good);
                }
                Observation::Unusable(_) => return Ok(State::Unclear),
                Observation::Failed(failure) => self.state_of(failure),
            };
            if states.contains(&state) {
                return Ok(state);
            }
            states.push(state);
        }
    }

    fn is_first_to_run_test(&self, commit: &Commit, base: &str) -> bool {
        let lacks_test =
            |id: &String| self.lacking.contains(id) || (id == base && self.is_absent_on_base);
        commit.parents.iter().any(lacks_test)
    }

    fn state_of(&self, failure: &Failure) -> State {
        let wanted = &self.failure;
        match &self.earlier_failure {
            // The two ways may differ only in their values.
            Some(earlier) if earlier.resembles(wanted) && failure.resembles(wanted) => {
                let is_as_earlier =
                    failure.has_same_cause(earlier) && failure.words == earlier.words;
                if is_as_earlier {
                    State::Good
                } else {
                    State::Bad
                }
            }
            Some(earlier) if failure.resembles(earlier) => State::Good,
            _ if failure.resembles(wanted) => State::Bad,
            _ => State::Unclear,
        }
    }
}
