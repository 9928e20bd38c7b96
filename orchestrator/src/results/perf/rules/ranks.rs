//! The Mann-Whitney U test.
//!
//! The test uses only the order of the samples, so one outlier cannot outweigh the other samples.

use statrs::distribution::{ContinuousCDF, Normal};

/// The most samples, of both sides together, for which the exact distribution is used.
///
/// With more, the number of their orderings overflows, and the normal approximation is close.
const MAX_SAMPLES_FOR_EXACT: usize = 100;

/// The probability that `new` ranks this far above `base` if both come from one distribution.
///
/// The result is doubled, as for a two-sided test. Ties count half, and the distribution is not
/// corrected for them. That errs towards a larger p-value, and ensures that a higher new sample
/// never raises it.
pub fn p_value_of_rise(base: &[f64], new: &[f64]) -> f64 {
    let falls = count_pairs(base, new, |old, new| new < old) as f64;
    let ties = count_pairs(base, new, |old, new| new == old) as f64;
    let u_statistic = (falls + ties / 2.0).ceil();
    let one_sided = if base.len() + new.len() <= MAX_SAMPLES_FOR_EXACT {
        exact_probability(base.len(), new.len(), u_statistic as usize)
    } else {
        approximate_probability(base.len(), new.len(), u_statistic)
    };
    (2.0 * one_sided).min(1.0)
}

/// Counts the pairs of a base sample and a new sample for which `is_counted(old, new)` holds.
pub fn count_pairs(base: &[f64], new: &[f64], is_counted: impl Fn(f64, f64) -> bool) -> usize {
    base.iter()
        .map(|&old| new.iter().filter(|&&new| is_counted(old, new)).count())
        .sum()
}

/// The share of all orderings in which the new sample is the lower in at most `u_statistic` pairs.
fn exact_probability(base_count: usize, new_count: usize, u_statistic: usize) -> f64 {
    // `orderings[k]` counts the orderings with exactly k such pairs. These are the coefficients of
    // the Gaussian binomial, a polynomial in q that the loop builds factor by factor.
    let mut orderings = vec![0_i128; base_count * new_count + 1];
    orderings[0] = 1;
    for step in 1..=new_count {
        // Multiply by 1 - q^(base_count + step).
        for k in (base_count + step..orderings.len()).rev() {
            orderings[k] -= orderings[k - base_count - step];
        }
        // Divide by 1 - q^step.
        for k in step..orderings.len() {
            orderings[k] += orderings[k - step];
        }
    }
    let at_most_as_many: i128 = orderings[..=u_statistic].iter().sum();
    let all: i128 = orderings.iter().sum();
    at_most_as_many as f64 / all as f64
}

/// The normal approximation of [`exact_probability`], with a continuity correction.
fn approximate_probability(base_count: usize, new_count: usize, u_statistic: f64) -> f64 {
    let pairs = (base_count * new_count) as f64;
    let standard_deviation = (pairs * (base_count + new_count + 1) as f64 / 12.0).sqrt();
    Normal::standard().cdf((u_statistic + 0.5 - pairs / 2.0) / standard_deviation)
}
