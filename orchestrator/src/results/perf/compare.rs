//! Compares each metric with its baseline. `perf compare` and the gate in a run both end here.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::rule::{Judgement, judge, looks_worse};
use super::statistics::{SIGNIFICANT, mean, variation, welch};
use crate::project::metrics::{Better, Cases, Series, each};
use crate::project::syntax::values::Tolerance;

/// Part of `report.json` and of journals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub case: String,
    pub metric: String,
    pub verdict: Verdict,
    /// The new mean over the base's, less one.
    pub change: Option<f64>,
    /// The 95% interval of `change`.
    pub interval: Option<[f64; 2]>,
    /// Of Welch's test, on the samples as they are.
    pub p_value: Option<f64>,
    /// Of the rank test, where that test gave the verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank_p_value: Option<f64>,
    pub tolerance: f64,
    /// A regression leaves the run green.
    pub soft: bool,
    pub better: Better,
    pub unit: String,
    pub base: Option<Side>,
    pub new: Option<Side>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub mean: f64,
    /// The coefficient of variation.
    pub cv: Option<f64>,
    pub samples: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Regressed,
    Missing,
    Inconclusive,
    New,
    Improved,
    Unchanged,
}

impl Comparison {
    pub fn is_bad(&self) -> bool {
        matches!(self.verdict, Verdict::Regressed | Verdict::Missing)
    }

    pub fn is_red(&self) -> bool {
        self.is_bad() && !self.soft
    }

    /// An unproven gain does not count: further samples could turn it red, where worse ones would have ended green.
    pub fn is_unproven_regression(&self) -> bool {
        let (Some(base), Some(new)) = (&self.base, &self.new) else {
            return false;
        };
        self.verdict == Verdict::Inconclusive
            && looks_worse(&base.samples, &new.samples, self.better, self.tolerance)
    }
}

/// `terms` gives a metric's tolerance, and whether it is soft. The error names a metric that changed its meaning.
pub fn compare(
    base: &Cases,
    new: &Cases,
    terms: impl Fn(&str) -> (Tolerance, bool),
) -> Result<Vec<Comparison>, String> {
    let names: BTreeSet<_> = each(base)
        .chain(each(new))
        .map(|(case, metric, _)| (case, metric))
        .collect();
    let compared = names.into_iter().filter_map(|(case, metric)| {
        let [base, new] =
            [base, new].map(|cases| cases.get(case).and_then(|metrics| metrics.get(metric)));
        let (Series { better, unit, .. }, (Tolerance(tolerance), soft)) =
            (new.or(base)?, terms(metric));
        if let Some(old) = base.filter(|old| (&old.unit, old.better) != (unit, *better)) {
            let [was, is] = [(&old.unit, old.better), (unit, *better)].map(|(unit, better)| {
                format!(
                    "{unit:?}, where {} is better",
                    format!("{better:?}").to_lowercase()
                )
            });
            return Some(Err(format!(
                "{metric} of {case} was in {was}, and is now in {is}"
            )));
        }
        let side = |Series { samples, .. }: &Series| Side {
            mean: mean(samples),
            cv: variation(samples),
            samples: samples.clone(),
        };
        let unjudged = Comparison {
            case: case.clone(),
            metric: metric.clone(),
            verdict: if base.is_some() {
                Verdict::Missing
            } else {
                Verdict::New
            },
            change: None,
            interval: None,
            p_value: None,
            rank_p_value: None,
            tolerance,
            soft,
            better: *better,
            unit: unit.clone(),
            base: base.map(side),
            new: new.map(side),
        };
        Some(Ok(judged(unjudged)))
    });
    compared.collect()
}

fn judged(row: Comparison) -> Comparison {
    let (Some(base), Some(new)) = (&row.base, &row.new) else {
        return row;
    };
    let Judgement {
        verdict,
        rank_p_value,
    } = judge(&base.samples, &new.samples, row.better, row.tolerance);
    let test = welch(&base.samples, &new.samples);
    let difference = new.mean - base.mean;
    let share = |amount: f64| Some(amount / base.mean.abs()).filter(|share| share.is_finite());
    let interval = test.as_ref().and_then(|test| {
        Some([
            share(difference - test.margin)?,
            share(difference + test.margin)?,
        ])
    });
    let p_value = test.map(|test| test.p_value);
    Comparison {
        verdict,
        change: share(difference),
        interval,
        p_value,
        rank_p_value,
        ..row
    }
}

impl std::fmt::Display for Comparison {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let side = |side: &Side| {
            let cv = side
                .cv
                .map(|cv| format!(", cv {:.1}%", cv * 100.0))
                .unwrap_or_default();
            let decimals = (3.0 - side.mean.abs().log10().floor()).clamp(0.0, 12.0) as usize;
            let decimals = if side.mean == 0.0 { 0 } else { decimals };
            format!(
                "{:.decimals$} {} (n {}{cv})",
                side.mean,
                self.unit,
                side.samples.len()
            )
        };
        write!(f, "{}: ", self.metric)?;
        match (&self.base, &self.new) {
            (Some(base), Some(new)) => write!(f, "{} -> {}", side(base), side(new))?,
            (None, Some(new)) => return write!(f, "{}, with no baseline", side(new)),
            _ => return f.write_str("it has a baseline, but was not reported"),
        }
        self.change
            .iter()
            .try_for_each(|change| write!(f, ", {:+.1}%", change * 100.0))?;
        self.interval.iter().try_for_each(|[low, high]| {
            write!(f, " [{:+.1}%, {:+.1}%]", low * 100.0, high * 100.0)
        })?;
        match self.p_value {
            Some(p) => {
                // A verdict beside a large p needs its reason.
                let reason = match (self.verdict, self.rank_p_value) {
                    _ if p < SIGNIFICANT => String::new(),
                    (_, Some(by_ranks)) => format!(" ({by_ranks:.4} by ranks)"),
                    (Verdict::Regressed | Verdict::Improved, None) => {
                        " (under 0.05 with outliers capped)".into()
                    }
                    _ => String::new(),
                };
                write!(
                    f,
                    ", p {p:.4}{reason}, tolerance {}",
                    Tolerance(self.tolerance)
                )
            }
            None => write!(
                f,
                "; with one sample, the tolerance of {} decides alone",
                Tolerance(self.tolerance)
            ),
        }
    }
}
