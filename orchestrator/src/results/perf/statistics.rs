//! Welch's test, which assumes nothing about the two sides' variances.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

pub const SIGNIFICANT: f64 = 0.05;

pub struct Welch {
    /// Two-sided.
    pub p_value: f64,
    /// Half the width of the 95% interval for the difference of the means.
    pub margin: f64,
}

/// None with fewer than two samples on a side.
pub fn welch(base: &[f64], new: &[f64]) -> Option<Welch> {
    if base.len() < 2 || new.len() < 2 {
        return None;
    }
    let base_error = squared_error(base);
    let new_error = squared_error(new);
    let difference = new.mean() - base.mean();
    let score = difference.abs() / (base_error + new_error).sqrt();
    let p_value = match distribution(base_error, base.len(), new_error, new.len()) {
        Some(t) if score.is_finite() => 2.0 * t.sf(score),
        // Neither side varies, as with a count of instructions.
        _ => f64::from(difference == 0.0),
    };
    Some(Welch {
        p_value,
        margin: margin(base_error, base.len(), new_error, new.len()),
    })
}

/// The least difference of two means that is significant, from each side's [`squared_error`] and number of samples.
pub fn margin(base_error: f64, base_count: usize, new_error: f64, new_count: usize) -> f64 {
    let t = distribution(base_error, base_count, new_error, new_count);
    (base_error + new_error).sqrt() * t.map_or(0.0, |t| t.inverse_cdf(1.0 - SIGNIFICANT / 2.0))
}

fn distribution(
    base_error: f64,
    base_count: usize,
    new_error: f64,
    new_count: usize,
) -> Option<StudentsT> {
    let weight =
        |error: f64, count: usize| (error / (base_error + new_error)).powi(2) / (count - 1) as f64;
    StudentsT::new(
        0.0,
        1.0,
        1.0 / (weight(base_error, base_count) + weight(new_error, new_count)),
    )
    .ok()
}

/// The variance of the samples' mean.
pub fn squared_error(samples: &[f64]) -> f64 {
    samples.variance() / samples.len() as f64
}

pub fn mean(samples: &[f64]) -> f64 {
    samples.mean()
}

/// The standard deviation over the mean.
pub fn variation(samples: &[f64]) -> Option<f64> {
    Some(samples.std_dev() / samples.mean().abs()).filter(|ratio| ratio.is_finite())
}
