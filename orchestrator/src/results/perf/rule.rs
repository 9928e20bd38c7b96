//! The rule that judges one metric. Each of its conditions can only turn true as a new sample gets worse, so a worse
//! sample never gives a better verdict.

use super::compare::Verdict;
use super::ranks::{count_pairs, p_value_of_rise};
use super::statistics::{SIGNIFICANT, margin, mean, squared_error};
use crate::project::metrics::Better;

/// Each step of a search keeps two thirds of its range, so these leave less than a float can tell apart.
const SEARCH_STEPS: usize = 100;

pub struct Judgement {
    pub verdict: Verdict,
    /// Of the rank test, where that test gave the verdict.
    pub rank_p_value: Option<f64>,
}

pub fn judge(base: &[f64], new: &[f64], better: Better, tolerance: f64) -> Judgement {
    let worsening = Rise::towards_worse(base, new, better, tolerance);
    let improvement = worsening.mirrored();
    for (change, if_proven) in [
        (worsening, Verdict::Regressed),
        (improvement, Verdict::Improved),
    ] {
        if change.is_suspected() {
            let rank_p_value = change.proof_by_ranks();
            let is_proven = rank_p_value.is_some() || change.is_proven_by_means();
            return Judgement {
                verdict: if is_proven {
                    if_proven
                } else {
                    Verdict::Inconclusive
                },
                rank_p_value,
            };
        }
    }
    Judgement {
        verdict: Verdict::Unchanged,
        rank_p_value: None,
    }
}

/// Whether the new samples look worse by more than the tolerance, proven or not.
pub fn looks_worse(base: &[f64], new: &[f64], better: Better, tolerance: f64) -> bool {
    Rise::towards_worse(base, new, better, tolerance).is_suspected()
}

/// The question of whether `new` lies above `base` by more than the tolerance.
struct Rise {
    base: Vec<f64>,
    new: Vec<f64>,
    tolerance: f64,
}

impl Rise {
    fn towards_worse(base: &[f64], new: &[f64], better: Better, tolerance: f64) -> Self {
        let rise = Self {
            base: base.to_vec(),
            new: new.to_vec(),
            tolerance,
        };
        if better == Better::Lower {
            rise
        } else {
            rise.mirrored()
        }
    }

    /// The same question about a fall.
    fn mirrored(&self) -> Self {
        let negated = |samples: &[f64]| samples.iter().map(|sample| -sample).collect();
        Self {
            base: negated(&self.base),
            new: negated(&self.new),
            tolerance: self.tolerance,
        }
    }

    fn is_suspected(&self) -> bool {
        self.mean_is_beyond() || self.has_spread() && self.most_pairs_are_beyond()
    }

    fn proof_by_ranks(&self) -> Option<f64> {
        let is_large = self.has_spread() && self.most_pairs_are_beyond();
        is_large
            .then(|| p_value_of_rise(&self.base, &self.new))
            .filter(|&p_value| p_value < SIGNIFICANT)
    }

    /// One high sample can undo Welch's test, since it adds more to the variance than to the mean. So the test counts
    /// if it passes with the new samples capped at any value: whatever lower samples prove, higher ones prove too.
    fn is_proven_by_means(&self) -> bool {
        if !self.mean_is_beyond() {
            return false;
        }
        if !self.has_spread() {
            return true;
        }
        let base_mean = mean(&self.base);
        let base_error = squared_error(&self.base);
        let margin_at = |new_error| margin(base_error, self.base.len(), new_error, self.new.len());
        // Against a small baseline, a little variance narrows the margin, since it adds degrees of freedom.
        let best_error = peak(0.0, base_error, |new_error| -margin_at(new_error));
        let lead = |cap: f64| {
            let capped: Vec<_> = self.new.iter().map(|sample| sample.min(cap)).collect();
            let needed = base_mean + margin_at(squared_error(&capped).max(best_error));
            // A variance that overflows gives no margin at all, which must not count as a small one.
            if needed.is_nan() {
                f64::NEG_INFINITY
            } else {
                mean(&capped) - needed.max(self.limit(base_mean))
            }
        };
        let lowest = self.new.iter().copied().fold(f64::INFINITY, f64::min);
        let highest = self.new.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        self.new.iter().any(|&cap| lead(cap) > 0.0) || lead(peak(lowest, highest, lead)) > 0.0
    }

    fn has_spread(&self) -> bool {
        self.base.len() > 1 && self.new.len() > 1
    }

    fn mean_is_beyond(&self) -> bool {
        mean(&self.new) > self.limit(mean(&self.base))
    }

    fn most_pairs_are_beyond(&self) -> bool {
        2 * count_pairs(&self.base, &self.new, |old, new| new > self.limit(old))
            > self.base.len() * self.new.len()
    }

    /// The highest value within the tolerance of `old`. The tolerance bounds the larger size over the smaller.
    fn limit(&self, old: f64) -> f64 {
        // Rounding must not push a change of exactly the tolerance over it.
        let factor = 1.0 + self.tolerance + 1e-12;
        if old >= 0.0 {
            old * factor
        } else {
            old / factor
        }
    }
}

/// Where a function that first rises and then falls is highest.
fn peak(mut low: f64, mut high: f64, height: impl Fn(f64) -> f64) -> f64 {
    for _ in 0..SEARCH_STEPS {
        let third = (high - low) / 3.0;
        if height(low + third) < height(high - third) {
            low += third
        } else {
            high -= third
        }
    }
    low
}
