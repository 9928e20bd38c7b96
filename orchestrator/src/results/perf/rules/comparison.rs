//! The result of comparing one metric with its baseline, and its text for people.
//!
//! Journals and `report.json` store these types. Add fields with defaults, and change none.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::statistics::SIGNIFICANCE_LEVEL;
use crate::project::metrics::Better;
use crate::project::syntax::values::Tolerance;

/// How one metric of one case compares with its baseline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub case: String,
    pub metric: String,
    pub verdict: MetricVerdict,
    /// The change of the mean, relative to the baseline's mean: 0.1 is a rise of 10%.
    pub change: Option<f64>,
    /// The 95% confidence interval of `change`.
    pub interval: Option<[f64; 2]>,
    /// The p-value of Welch's test, with no cap on the samples.
    pub p_value: Option<f64>,
    /// The p-value of the rank test, if that test gave the verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank_p_value: Option<f64>,
    pub tolerance: f64,
    /// Whether a regression only gives a warning, and leaves the run green.
    pub soft: bool,
    pub better: Better,
    pub unit: String,
    /// The baseline's samples, or `None` if the metric is new.
    pub base: Option<Side>,
    /// The new samples, or `None` if the metric is missing.
    pub new: Option<Side>,
}

/// The samples on one side of a comparison.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub mean: f64,
    /// The coefficient of variation.
    pub cv: Option<f64>,
    pub samples: Vec<f64>,
}

/// The verdict on one metric. The variants are in the order in which totals list them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MetricVerdict {
    Regressed,
    /// The metric has a baseline, but was not reported.
    Missing,
    /// The change exceeds the tolerance, but is not statistically significant.
    Inconclusive,
    /// The metric has no baseline.
    New,
    Improved,
    /// The change is within the tolerance.
    Unchanged,
}

impl Comparison {
    pub fn is_regressed_or_missing(&self) -> bool {
        matches!(
            self.verdict,
            MetricVerdict::Regressed | MetricVerdict::Missing
        )
    }

    /// Whether this metric fails its test.
    pub fn is_red(&self) -> bool {
        self.is_regressed_or_missing() && !self.soft
    }

    /// A note on what proved the change, for a verdict that Welch's p-value does not explain.
    fn other_proof(&self, p_value: f64) -> String {
        if p_value < SIGNIFICANCE_LEVEL {
            return String::new();
        }
        if let Some(rank_p_value) = self.rank_p_value {
            return format!(" ({rank_p_value:.4} by ranks)");
        }
        if matches!(
            self.verdict,
            MetricVerdict::Regressed | MetricVerdict::Improved
        ) {
            return " (under 0.05 with outliers capped)".into();
        }
        String::new()
    }
}

impl Side {
    /// The mean to four significant digits, with the number of samples and their variation.
    fn describe(&self, unit: &str) -> String {
        let mean = self.mean;
        let decimals = if mean == 0.0 {
            0
        } else {
            let magnitude = mean.abs().log10().floor();
            (3.0 - magnitude).clamp(0.0, 12.0) as usize
        };
        let count = self.samples.len();
        let variation = match self.cv {
            Some(cv) => format!(", cv {:.1}%", cv * 100.0),
            None => String::new(),
        };
        format!("{mean:.decimals$} {unit} (n {count}{variation})")
    }
}

/// One line with the metric's name and figures. It names neither the case nor the verdict.
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: ", self.metric)?;
        let Some(new) = &self.new else {
            return f.write_str("it has a baseline, but was not reported");
        };
        let new_text = new.describe(&self.unit);
        let Some(base) = &self.base else {
            return write!(f, "{new_text}, with no baseline");
        };
        write!(f, "{} -> {new_text}", base.describe(&self.unit))?;

        if let Some(change) = self.change {
            write!(f, ", {:+.1}%", change * 100.0)?;
        }
        if let Some([low, high]) = self.interval {
            write!(f, " [{:+.1}%, {:+.1}%]", low * 100.0, high * 100.0)?;
        }
        let tolerance = Tolerance(self.tolerance);
        match self.p_value {
            Some(p_value) => {
                let other_proof = self.other_proof(p_value);
                write!(f, ", p {p_value:.4}{other_proof}, tolerance {tolerance}")
            }
            None => write!(
                f,
                "; with one sample, the tolerance of {tolerance} decides alone"
            ),
        }
    }
}
