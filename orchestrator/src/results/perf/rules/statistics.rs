//! Basic statistics, and Welch's t-test, which does not assume that two sides have equal variances.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// A p-value below this is significant.
pub const SIGNIFICANCE_LEVEL: f64 = 0.05;

/// The result of Welch's test.
pub struct WelchTest {
    /// The two-sided p-value.
    pub p_value: f64,
    /// Half the width of the 95% confidence interval for the difference of the means.
    pub margin: f64,
}

/// How uncertain the mean of one side's samples is.
#[derive(Clone, Copy)]
pub struct Uncertainty {
    /// The squared standard error, which is the variance of the mean.
    pub squared_error: f64,
    pub sample_count: usize,
}

impl Uncertainty {
    pub fn of(samples: &[f64]) -> Self {
        Self {
            squared_error: samples.variance() / samples.len() as f64,
            sample_count: samples.len(),
        }
    }
}

/// Tests whether the means of two sides differ. Returns `None` if a side has under two samples.
pub fn welch_test(base: &[f64], new: &[f64]) -> Option<WelchTest> {
    if base.len() < 2 || new.len() < 2 {
        return None;
    }
    let base_uncertainty = Uncertainty::of(base);
    let new_uncertainty = Uncertainty::of(new);
    let difference = new.mean() - base.mean();
    let t_statistic = difference.abs() / error_of_difference(base_uncertainty, new_uncertainty);
    let p_value = match t_distribution(base_uncertainty, new_uncertainty) {
        Some(distribution) if t_statistic.is_finite() => 2.0 * distribution.sf(t_statistic),
        // Neither side varies, as with a count of instructions, so any difference is certain.
        _ if difference == 0.0 => 1.0,
        _ => 0.0,
    };
    Some(WelchTest {
        p_value,
        margin: margin(base_uncertainty, new_uncertainty),
    })
}

/// The smallest difference between the two means that is significant.
pub fn margin(base: Uncertainty, new: Uncertainty) -> f64 {
    let critical_value = match t_distribution(base, new) {
        Some(distribution) => distribution.inverse_cdf(1.0 - SIGNIFICANCE_LEVEL / 2.0),
        None => 0.0,
    };
    error_of_difference(base, new) * critical_value
}

/// The standard error of the difference between the two means.
fn error_of_difference(base: Uncertainty, new: Uncertainty) -> f64 {
    (base.squared_error + new.squared_error).sqrt()
}

/// Student's t-distribution, with the degrees of freedom from the Welch-Satterthwaite equation.
///
/// Returns `None` if those are undefined, as when neither side varies.
fn t_distribution(base: Uncertainty, new: Uncertainty) -> Option<StudentsT> {
    let total = base.squared_error + new.squared_error;
    let weight =
        |side: Uncertainty| (side.squared_error / total).powi(2) / (side.sample_count - 1) as f64;
    let degrees_of_freedom = 1.0 / (weight(base) + weight(new));
    StudentsT::new(0.0, 1.0, degrees_of_freedom).ok()
}

pub fn mean(samples: &[f64]) -> f64 {
    samples.mean()
}

/// The standard deviation divided by the size of the mean, or `None` where that is undefined.
pub fn coefficient_of_variation(samples: &[f64]) -> Option<f64> {
    finite_ratio(samples.std_dev(), samples.mean().abs())
}

/// The quotient, unless it is infinite or not a number. JSON can hold neither.
pub fn finite_ratio(numerator: f64, denominator: f64) -> Option<f64> {
    let ratio = numerator / denominator;
    ratio.is_finite().then_some(ratio)
}
