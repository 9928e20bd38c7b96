//! Makes the trials that the inquiries ask for, until each red test has its label.

use std::time::{Instant, SystemTime};

use indexmap::IndexMap;

use super::case::Case;
use super::laboratory::{Laboratory, Site};
use super::rules::failure::{Observation, is_constant};
use super::rules::inquiry::{Company, Conclusion, Expectation, Next, Side, Step};
use super::rules::sampling::{ForTheRest, MAX_CONFIRMED_ONE_BY_ONE, for_the_rest, sample};
use crate::error::{Error, Result};
use crate::results::triage::Label;
use crate::run::replay::analysis::search::{SearchResult, search};

/// First a sample of each cause, and then as many of the other tests as its labels call for.
pub fn label_all(laboratory: &mut Laboratory, cases: &mut [Case]) -> Result<()> {
    let indexes = Vec::from_iter(0..cases.len());
    let causes: Vec<_> = indexes
        .chunk_by(|&left, &right| cases[left].cause == cases[right].cause)
        .collect();
    conclude(
        laboratory,
        cases,
        causes.iter().flat_map(|cause| sample(cause)).collect(),
    )?;

    let mut open = Vec::new();
    let mut large_classes = Vec::new();
    for cause in causes {
        let tried = sample(cause);
        let mut rest = cause.to_vec();
        rest.retain(|index| !tried.contains(index));
        match judge_sample(cases, &tried) {
            ForTheRest::TakeLabel => take_label(cases, &rest, tried[0]),
            ForTheRest::Inquire => open.extend(rest),
            ForTheRest::Confirm(expectation) => {
                for &index in &rest {
                    cases[index].inquiry.expectation = Some(expectation);
                }
                for class in identical_failures(cases, &rest) {
                    if class.len() > MAX_CONFIRMED_ONE_BY_ONE && expectation != Expectation::Flaky {
                        open.extend(sample(&class));
                        large_classes.push(class);
                    } else {
                        open.extend(class);
                    }
                }
            }
        }
    }
    conclude(laboratory, cases, open)?;

    let mut open = Vec::new();
    for class in large_classes {
        open.extend(excuse_with_sample(laboratory, cases, &class));
    }
    conclude(laboratory, cases, open)
}

fn label_of(case: &Case) -> Label {
    case.conclusion
        .as_ref()
        .map_or(Label::Unknown, |conclusion| conclusion.label)
}

fn judge_sample(cases: &[Case], tried: &[usize]) -> ForTheRest {
    let tried = || tried.iter().map(|&index| &cases[index]);
    let findings: Vec<_> = tried()
        .map(|case| (label_of(case), case.culprits()))
        .collect();
    let has_noisy_numbers =
        tried().any(|case| !is_constant(&case.inquiry.usual_failures(Side::Here, Company::Alone)));
    for_the_rest(&findings, has_noisy_numbers)
}

fn take_label(cases: &mut [Case], takers: &[usize], model: usize) {
    for &index in takers {
        cases[index].like = Some(model);
    }
}

/// Divides tests of one cause into those of one stage whose whole messages are equal.
fn identical_failures(cases: &[Case], indexes: &[usize]) -> Vec<Vec<usize>> {
    let mut classes: IndexMap<_, Vec<usize>> = IndexMap::new();
    for &index in indexes {
        let case = &cases[index];
        let key = (&case.stage.report.stage, &case.inquiry.original.words);
        classes.entry(key).or_default().push(index);
    }
    classes.into_values().collect()
}

/// If the sample of many identical failures is broken on the base, so are the others that the base
/// runs. Returns those that need trials of their own.
fn excuse_with_sample(laboratory: &Laboratory, cases: &mut [Case], class: &[usize]) -> Vec<usize> {
    let tried = sample(class);
    let is_broken = tried
        .iter()
        .all(|&index| label_of(&cases[index]) == Label::BrokenOnBase);
    let mut open = Vec::new();
    for &index in class.iter().filter(|index| !tried.contains(index)) {
        let case = &cases[index];
        let has_stored_pass = case.inquiry.stored.contains(&Observation::Passed);
        if is_broken && !has_stored_pass && laboratory.base_runs(case) {
            cases[index].like = Some(tried[0]);
        } else {
            open.push(index);
        }
    }
    open
}

/// Brings these cases to their conclusions.
fn conclude(laboratory: &mut Laboratory, cases: &mut [Case], mut open: Vec<usize>) -> Result<()> {
    loop {
        let mut steps = Vec::new();
        for &index in &open {
            match cases[index].inquiry.next() {
                Next::Step(step) => steps.push((index, step)),
                Next::Conclusion(conclusion) => cases[index].conclusion = Some(conclusion),
            }
        }
        open = steps.iter().map(|&(index, _)| index).collect();
        let Some((index, step)) = most_urgent(laboratory, cases, &steps) else {
            return Ok(());
        };
        let started = Instant::now();
        let result = match step {
            Step::Try(Side::Here, Company::Part) => replay_part(laboratory, cases, index, &steps),
            Step::Try(side, company) => try_case(laboratory, &mut cases[index], side, company),
            Step::Bisect => bisect(laboratory, &mut cases[index]),
        };
        cases[index].spent_s += started.elapsed().as_secs_f64();
        if matches!(result, Err(Error::OutOfTime)) {
            for index in open {
                give_up(&mut cases[index]);
            }
            return Ok(());
        }
        result?;
    }
}

/// Quick tests go first, so that one slow test cannot use up the budget of all the others.
fn most_urgent(
    laboratory: &Laboratory,
    cases: &[Case],
    steps: &[(usize, Step)],
) -> Option<(usize, Step)> {
    let cost_s = |&(index, step): &(usize, Step)| {
        let case = &cases[index];
        let (side, estimate_s) = match step {
            Step::Try(side, Company::Alone | Company::Culprits) => (side, case.test.duration_s),
            Step::Try(side, Company::Part) => (side, time_in_part_s(case)),
            Step::Bisect => (Side::Here, time_in_part_s(case)),
        };
        case.spent_s + estimate_s + laboratory.time_to_change_to_s(side)
    };
    let cheapest = steps
        .iter()
        .min_by(|left, right| cost_s(left).total_cmp(&cost_s(right)));
    cheapest.copied()
}

/// How long the test's part ran.
fn time_in_part_s(case: &Case) -> f64 {
    let journal = &case.stage.earlier.parts[case.part.unwrap_or(0)].journal;
    journal.lines.last().map_or(0.0, |line| line.at)
}

fn give_up(case: &mut Case) {
    let here = case.inquiry.tally(Side::Here);
    let base = case.inquiry.tally(Side::Base);
    let mut evidence = format!(
        "the time budget ran out, after {} passed and {} failed here, and {} passed and {} failed on the base",
        here.passed, here.failed, base.passed, base.failed
    );
    let mut label = Label::Unknown;
    if !case.culprits().is_empty() {
        label = Label::NeedsEarlierTests;
        evidence = format!(
            "it fails after {}; {evidence}",
            case.culprits().join(" and ")
        );
    }
    case.conclusion = Some(Conclusion {
        label,
        evidence,
        fails_in: None,
    });
}

fn try_case(
    laboratory: &mut Laboratory,
    case: &mut Case,
    side: Side,
    company: Company,
) -> Result<()> {
    let site = match side {
        Side::Here => Site::Here,
        Side::Base => Site::Base,
        Side::Fresh => Site::Fresh,
    };
    let started = SystemTime::now();
    let result = laboratory.try_test(site, case, case.workers(company))?;
    if side == Side::Here {
        case.follow_caches(started, &result.observation, &result.cached);
    }
    if side == Side::Base {
        case.used_on_base = result.used.or(case.used_on_base.take());
    }
    case.inquiry
        .trials
        .push((side, company, result.observation));
    Ok(())
}

/// One replay of a part serves all of its tests that ask for one, since it runs up to the last.
fn replay_part(
    laboratory: &mut Laboratory,
    cases: &mut [Case],
    first: usize,
    steps: &[(usize, Step)],
) -> Result<()> {
    let wanted = Step::Try(Side::Here, Company::Part);
    let sharers: Vec<_> = steps
        .iter()
        .filter(|&&(index, step)| step == wanted && cases[index].has_same_part(&cases[first]))
        .map(|&(index, _)| index)
        .collect();
    let suspect_count = |index: &usize| cases[*index].suspects().map(|suspects| suspects.count());
    let last = sharers
        .iter()
        .copied()
        .max_by_key(suspect_count)
        .unwrap_or(first);
    let started = SystemTime::now();
    let result =
        laboratory.try_test(Site::Here, &cases[last], cases[last].workers(Company::Part))?;
    for index in sharers {
        let case = &mut cases[index];
        let observation = if index == last {
            Some(result.observation.clone())
        } else {
            result
                .tests
                .iter()
                .find(|test| test.id == case.test.id)
                .map(Observation::of)
        };
        if let Some(observation) = observation {
            case.follow_caches(started, &observation, &result.cached);
            case.inquiry
                .trials
                .push((Side::Here, Company::Part, observation));
        }
    }
    Ok(())
}

fn bisect(laboratory: &mut Laboratory, case: &mut Case) -> Result<()> {
    let suspects = case
        .suspects()
        .expect("a test with earlier tests has a part");
    let usual = case.inquiry.usual_failures(Side::Here, Company::Part)[0].clone();
    let mut has_begun = false;
    let found = search(
        suspects.count(),
        suspects.count_in_same_process(),
        |numbers| {
            // The inquiry has seen it pass alone, and the search checks that again at its end.
            if numbers.is_empty() && !std::mem::replace(&mut has_begun, true) {
                return Ok(false);
            }
            fails_steadily(|| {
                let result = laboratory.try_test(Site::Here, case, case.workers_after(numbers))?;
                Ok(result
                    .observation
                    .failure()
                    .map(|failure| failure.has_same_cause(&usual)))
            })
        },
    )?;
    if let SearchResult::Culprits(numbers) = found {
        case.culprit_numbers = numbers;
    }
    let culprits = suspects.in_order(&case.culprit_numbers);
    case.inquiry.culprits = Some(
        culprits
            .iter()
            .map(|culprit| culprit.name().to_owned())
            .collect(),
    );
    Ok(())
}

/// One flake would lead a search astray, so a failure counts only once it has come twice.
/// `try_once` returns `None` for a pass, and otherwise whether the failure is the one in question.
fn fails_steadily(mut try_once: impl FnMut() -> Result<Option<bool>>) -> Result<bool> {
    let mut same = 0;
    let mut other = 0;
    while same < 2 && other < 3 {
        match try_once()? {
            None => return Ok(false),
            Some(true) => same += 1,
            Some(false) => other += 1,
        }
    }
    Ok(same == 2)
}
