//! One red test on its way to a label.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::SystemTime;

use super::caches::{CachedFiles, Period};
use super::differences::{Surroundings, periods_of_attempts};
use super::red_stage::RedStage;
use super::request::TriageRequest;
use super::rules::failure::{Failure, Observation};
use super::rules::inquiry::{Company, Conclusion, Inquiry, Side};
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::project::Project;
use crate::results::causes::group_by_cause;
use crate::results::store::ProjectStore;
use crate::results::triage::Diagnosis;
use crate::results::verdict::{Outcome, Report, ReportedTest};
use crate::run::replay::analysis::history::WorkerHistory;
use crate::run::replay::analysis::suspects::Suspects;

pub struct Case<'s> {
    pub stage: &'s RedStage,
    pub test: &'s ReportedTest,
    /// The cases with the same number have one cause.
    pub cause: usize,
    /// The index among `stage.earlier.parts` of the part in which the test first went red. A file
    /// that did not import has none.
    pub part: Option<usize>,
    pub inquiry: Inquiry,
    /// When it was failing, in the run and in trials here.
    failing_periods: Vec<Period>,
    /// The suspects that the bisection has found, by their numbers.
    pub culprit_numbers: Vec<usize>,
    /// The time that its trials have taken.
    pub spent_s: f64,
    pub conclusion: Option<Conclusion>,
    /// The index of the case whose label this one has taken.
    pub like: Option<usize>,
    /// The repository's files that the test used on the base, if a trial there has shown them.
    pub used_on_base: Option<UsedFiles>,
    pub commit: Option<String>,
    pub commit_evidence: Option<String>,
}

/// The files of a checkout that a trial used, from the top of the repository.
#[derive(Clone)]
pub struct UsedFiles {
    pub files: BTreeSet<PathBuf>,
    /// Nothing else can matter: no build ran before the trial, and no process escaped the trace.
    pub are_all: bool,
}

/// The cases of one cause are adjacent.
pub fn open_all<'s>(
    project: &Project,
    stages: &'s [RedStage],
    request: &TriageRequest,
) -> Vec<Case<'s>> {
    let base = &request.base;
    let surroundings = Surroundings::of(project, request.folder);
    // Each part's difference is worked out once, since that may search the whole repository.
    let mut differences = HashMap::new();
    let stored: Vec<_> = stages
        .iter()
        .map(|stage| stored_reports(stage, base))
        .collect();
    let causes = group_by_cause(stages.iter().map(|stage| stage.report.tests.as_slice()));
    let mut cases = Vec::new();
    for (number, cause) in causes.iter().enumerate() {
        for member in &cause.members {
            let stage = &stages[member.stage];
            let mut case = Case::new(stage, member.test, number);
            let journal = &stage.earlier.parts[case.part.unwrap_or(0)].journal;
            let difference = differences.entry((member.stage, case.part));
            case.inquiry.difference = difference
                .or_insert_with(|| surroundings.difference_from(journal))
                .clone();
            case.failing_periods = periods_of_attempts(&member.test.id, journal);
            case.inquiry.has_left_files = surroundings.has_files_left_during(&case.failing_periods);
            case.inquiry.stored = stored_results(&stored[member.stage], &member.test.id);
            cases.push(case);
        }
    }
    cases
}

/// The store's reports of the stage on the base, each with only the tests that are red now.
fn stored_reports(stage: &RedStage, base: &str) -> Vec<Report> {
    // With other arguments, the base's tests would not be the same.
    if !stage.settings.runner_args.is_empty()
        || stage.settings.timeout_s.is_some()
        || stage.settings.repeat.is_some()
    {
        return Vec::new();
    }
    let is_of_stage = |split: &str| stage.project.config.base_name(split) == stage.stage.base;
    let read = ProjectStore::open(Some(&stage.project)).and_then(|store| match store {
        Some(store) => store.reports_at(base, is_of_stage),
        None => Ok(Vec::new()),
    });
    let mut reports = read.unwrap_or_else(|error| {
        eprint_line(&format!(
            "warning: the store is not used: {}",
            one_line(&error.message())
        ));
        Vec::new()
    });
    reports.retain(|report| report.degraded == stage.report.degraded);
    let red_ids: BTreeSet<_> = stage
        .report
        .tests
        .iter()
        .map(|test| test.id.as_str())
        .collect();
    for report in &mut reports {
        report
            .tests
            .retain(|test| red_ids.contains(test.id.as_str()));
    }
    reports
}

/// If the store has both passes and failures, only trials can tell, and nothing is returned.
fn stored_results(reports: &[Report], id: &str) -> Vec<Observation> {
    let tests = reports.iter().flat_map(|report| &report.tests);
    let mut tests: Vec<_> = tests.filter(|test| test.id == id).collect();
    tests.retain(|test| {
        test.outcome.is_failure() || matches!(test.outcome, Outcome::Passed | Outcome::Flaky)
    });
    let all_passed = tests.iter().all(|test| test.outcome == Outcome::Passed);
    if !all_passed && !tests.iter().all(|test| test.outcome.is_failure()) {
        return Vec::new();
    }
    let times = |test: &ReportedTest| {
        if all_passed {
            1
        } else {
            test.attempts.max(1) as usize
        }
    };
    let results = tests
        .into_iter()
        .map(|test| vec![Observation::of(test); times(test)]);
    results.flatten().collect()
}

impl<'s> Case<'s> {
    fn new(stage: &'s RedStage, test: &'s ReportedTest, cause: usize) -> Self {
        let parts = &stage.earlier.parts;
        let first_red = test.details.iter().find(|attempt| attempt.ending.is_red());
        let part = first_red
            .filter(|_| stage.earlier.plan.tests.contains_key(test.id.as_str()))
            .and_then(|attempt| {
                parts
                    .iter()
                    .position(|part| part.journal.begin.part == attempt.part)
            });
        let mut case = Self {
            stage,
            test,
            cause,
            part,
            inquiry: Inquiry {
                original: Failure::of(test),
                is_import: part.is_none(),
                has_earlier_tests: false,
                difference: None,
                has_left_files: false,
                left_cache: None,
                expectation: None,
                stored: Vec::new(),
                trials: Vec::new(),
                culprits: None,
            },
            failing_periods: Vec::new(),
            culprit_numbers: Vec::new(),
            spent_s: 0.0,
            conclusion: None,
            like: None,
            used_on_base: None,
            commit: None,
            commit_evidence: None,
        };
        case.inquiry.has_earlier_tests = case
            .suspects()
            .is_some_and(|suspects| suspects.count() > suspects.tied().len());
        case
    }

    /// Notes whether a trial here has passed with a cache that a failure had filled.
    pub fn follow_caches(&mut self, started: SystemTime, seen: &Observation, used: &CachedFiles) {
        if seen.failure().is_some() {
            self.failing_periods.push(Period::since(started));
        } else if let Some(file) = used.created_during(&self.failing_periods) {
            self.inquiry.left_cache = Some(file.display().to_string());
        }
    }

    /// What came before the test in its part.
    pub fn suspects(&self) -> Option<Suspects<'s>> {
        let workers = &self.stage.histories[self.part?].workers;
        Suspects::new(&self.stage.earlier.plan, workers, &self.test.id)
    }

    /// The workers of a trial in this company. A file that did not import has none.
    pub fn workers(&self, company: Company) -> Vec<WorkerHistory> {
        match company {
            Company::Alone => self.workers_after(&[]),
            Company::Culprits => self.workers_after(&self.culprit_numbers),
            Company::Part => {
                let count = self.suspects().map_or(0, |suspects| suspects.count());
                self.workers_after(&Vec::from_iter(0..count))
            }
        }
    }

    /// The workers of a trial in which these suspects come first, and the tests of its tie.
    pub fn workers_after(&self, numbers: &[usize]) -> Vec<WorkerHistory> {
        let Some(suspects) = self.suspects() else {
            return Vec::new();
        };
        let numbers: BTreeSet<_> = suspects
            .tied()
            .into_iter()
            .chain(numbers.iter().copied())
            .collect();
        suspects.workers_for_trial(&Vec::from_iter(numbers))
    }

    pub fn has_same_part(&self, other: &Self) -> bool {
        std::ptr::eq(self.stage, other.stage) && self.part == other.part
    }

    pub fn culprits(&self) -> &[String] {
        self.inquiry.culprits.as_deref().unwrap_or_default()
    }
}

pub fn diagnoses(cases: &[Case]) -> Vec<Diagnosis> {
    let mut diagnoses = Vec::new();
    for case in cases {
        let model = case.like.map_or(case, |index| &cases[index]);
        let conclusion = model
            .conclusion
            .as_ref()
            .expect("each case has ended, or is like one that has");
        let like = case.like.map(|_| model.test.id.to_string());
        diagnoses.push(Diagnosis {
            id: case.test.id.to_string(),
            stage: case.stage.report.stage.clone(),
            label: conclusion.label,
            evidence: conclusion.evidence.clone(),
            here: case.inquiry.tally(Side::Here),
            base: case.inquiry.tally(Side::Base),
            like,
            culprits: model.culprits().to_vec(),
            commit: case.commit.clone(),
            commit_evidence: case.commit_evidence.clone(),
        });
    }
    diagnoses
}
