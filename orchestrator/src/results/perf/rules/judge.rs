//! The rule that judges one metric.
//!
//! A change is *suspected* if it exceeds the tolerance, and *proven* if it is also statistically
//! significant. As a new sample gets worse, each condition for a regression can only turn from
//! false to true. A worse sample therefore never gives a better verdict.

use super::comparison::MetricVerdict;
use super::ranks::{count_pairs, p_value_of_rise};
use super::statistics::{SIGNIFICANCE_LEVEL, Uncertainty, margin, mean};
use crate::project::metrics::Better;

/// Each step of a ternary search keeps two thirds of its range, so after this many steps the range
/// is below the precision of a float.
const SEARCH_STEPS: usize = 100;
/// Keeps rounding errors from pushing a change of exactly the tolerance over the limit.
const ROUNDING_SLACK: f64 = 1e-12;

/// The verdict on one metric.
pub struct Judgement {
    pub verdict: MetricVerdict,
    /// The p-value of the rank test, if that test gave the verdict.
    pub rank_p_value: Option<f64>,
}

pub fn judge(base: &[f64], new: &[f64], better: Better, tolerance: f64) -> Judgement {
    let worsening = Rise::towards_worse(base, new, better, tolerance);
    if worsening.is_suspected() {
        return worsening.try_to_prove(MetricVerdict::Regressed);
    }
    let improvement = worsening.negated();
    if improvement.is_suspected() {
        return improvement.try_to_prove(MetricVerdict::Improved);
    }
    Judgement {
        verdict: MetricVerdict::Unchanged,
        rank_p_value: None,
    }
}

/// Whether the new samples look worse by more than the tolerance, whether or not that is proven.
pub fn looks_worse(base: &[f64], new: &[f64], better: Better, tolerance: f64) -> bool {
    Rise::towards_worse(base, new, better, tolerance).is_suspected()
}

/// The hypothesis that `new` lies above `base` by more than the tolerance.
///
/// A fall is tested as a rise of the negated samples.
struct Rise {
    base: Vec<f64>,
    new: Vec<f64>,
    tolerance: f64,
}

impl Rise {
    /// The hypothesis that the metric got worse.
    fn towards_worse(base: &[f64], new: &[f64], better: Better, tolerance: f64) -> Self {
        let rise = Self {
            base: base.to_vec(),
            new: new.to_vec(),
            tolerance,
        };
        match better {
            Better::Lower => rise,
            Better::Higher => rise.negated(),
        }
    }

    /// The hypothesis of a change in the opposite direction.
    fn negated(&self) -> Self {
        let negate = |samples: &[f64]| samples.iter().map(|sample| -sample).collect();
        Self {
            base: negate(&self.base),
            new: negate(&self.new),
            tolerance: self.tolerance,
        }
    }

    fn is_suspected(&self) -> bool {
        self.mean_exceeds_tolerance() || self.most_pairs_exceed_tolerance()
    }

    /// Gives `verdict_if_proven` if either statistical test proves the rise.
    fn try_to_prove(&self, verdict_if_proven: MetricVerdict) -> Judgement {
        let rank_p_value = self.proof_by_ranks();
        let verdict = if rank_p_value.is_some() || self.is_proven_by_means() {
            verdict_if_proven
        } else {
            MetricVerdict::Inconclusive
        };
        Judgement {
            verdict,
            rank_p_value,
        }
    }

    /// The p-value of the rank test, if that test proves the rise.
    fn proof_by_ranks(&self) -> Option<f64> {
        if !self.most_pairs_exceed_tolerance() {
            return None;
        }
        let p_value = p_value_of_rise(&self.base, &self.new);
        (p_value < SIGNIFICANCE_LEVEL).then_some(p_value)
    }

    /// Whether Welch's test proves the rise. If a side has one sample, the tolerance decides.
    ///
    /// One very high sample can make Welch's test fail, since it adds more to the variance than to
    /// the mean. The test therefore counts if it passes with the new samples capped at any value:
    /// whatever lower samples prove, higher ones prove too.
    fn is_proven_by_means(&self) -> bool {
        if !self.mean_exceeds_tolerance() {
            return false;
        }
        if !self.has_several_samples_per_side() {
            return true;
        }
        let test = CappedWelchTest::new(self);
        if self.new.iter().any(|&cap| test.excess_with_cap(cap) > 0.0) {
            return true;
        }
        // The best cap may lie between two samples.
        let lowest = self.new.iter().copied().fold(f64::INFINITY, f64::min);
        let highest = self.new.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let best_cap = find_peak(lowest, highest, |cap| test.excess_with_cap(cap));
        test.excess_with_cap(best_cap) > 0.0
    }

    fn has_several_samples_per_side(&self) -> bool {
        self.base.len() > 1 && self.new.len() > 1
    }

    fn mean_exceeds_tolerance(&self) -> bool {
        mean(&self.new) > self.tolerated_limit(mean(&self.base))
    }

    /// Whether the rise exceeds the tolerance in over half of all pairs of a base and a new sample.
    fn most_pairs_exceed_tolerance(&self) -> bool {
        if !self.has_several_samples_per_side() {
            return false;
        }
        let exceeding_pairs = count_pairs(&self.base, &self.new, |old, new| {
            new > self.tolerated_limit(old)
        });
        let all_pairs = self.base.len() * self.new.len();
        2 * exceeding_pairs > all_pairs
    }

    /// The highest value that is within the tolerance of `old`.
    ///
    /// The tolerance limits the ratio of the larger magnitude to the smaller one.
    fn tolerated_limit(&self, old: f64) -> f64 {
        let factor = 1.0 + self.tolerance + ROUNDING_SLACK;
        if old >= 0.0 {
            old * factor
        } else {
            old / factor
        }
    }
}

/// Welch's test of a rise, for any cap on the new samples.
struct CappedWelchTest<'r> {
    rise: &'r Rise,
    base_mean: f64,
    base_uncertainty: Uncertainty,
    /// The squared error of the new side that gives the narrowest margin.
    ///
    /// Against a baseline of few samples, a little variance narrows the margin, because it adds
    /// degrees of freedom. A smaller squared error is therefore raised to this one.
    best_squared_error: f64,
}

impl<'r> CappedWelchTest<'r> {
    fn new(rise: &'r Rise) -> Self {
        let base_uncertainty = Uncertainty::of(&rise.base);
        let best_squared_error = find_peak(0.0, base_uncertainty.squared_error, |squared_error| {
            let new_uncertainty = Uncertainty {
                squared_error,
                sample_count: rise.new.len(),
            };
            -margin(base_uncertainty, new_uncertainty)
        });
        Self {
            rise,
            base_mean: mean(&rise.base),
            base_uncertainty,
            best_squared_error,
        }
    }

    /// By how much the mean of the capped samples exceeds both the margin and the tolerance.
    ///
    /// The rise is proven if the result is positive.
    fn excess_with_cap(&self, cap: f64) -> f64 {
        let capped: Vec<f64> = self.rise.new.iter().map(|sample| sample.min(cap)).collect();
        let mut uncertainty = Uncertainty::of(&capped);
        uncertainty.squared_error = uncertainty.squared_error.max(self.best_squared_error);

        let significant_mean = self.base_mean + margin(self.base_uncertainty, uncertainty);
        // A variance that overflows gives no margin at all, which must not count as a small one.
        if significant_mean.is_nan() {
            return f64::NEG_INFINITY;
        }
        let tolerated_mean = self.rise.tolerated_limit(self.base_mean);
        mean(&capped) - significant_mean.max(tolerated_mean)
    }
}

/// Finds by ternary search where a function that first rises and then falls is highest.
fn find_peak(mut low: f64, mut high: f64, height: impl Fn(f64) -> f64) -> f64 {
    for _ in 0..SEARCH_STEPS {
        let third = (high - low) / 3.0;
        if height(low + third) < height(high - third) {
            low += third;
        } else {
            high -= third;
        }
    }
    low
}
