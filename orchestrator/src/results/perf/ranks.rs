//! The Mann-Whitney test. It sees only the order of the samples, so no outlier can drown the others.

use statrs::distribution::{ContinuousCDF, Normal};

/// With more samples than this in all, the number of their orders overflows, and the normal curve is close.
const MOST_FOR_EXACT: usize = 100;

/// The chance, doubled as for a two-sided test, that `new` ranks this far above `base` if both have one source.
///
/// Ties count half, and the distribution makes no allowance for them. That errs towards a larger value, and keeps
/// a higher sample from ever raising it.
pub fn p_value_of_rise(base: &[f64], new: &[f64]) -> f64 {
    let falls = count_pairs(base, new, |old, new| new < old) as f64;
    let ties = count_pairs(base, new, |old, new| new == old) as f64;
    let disorder = (falls + ties / 2.0).ceil();
    let chance = if base.len() + new.len() <= MOST_FOR_EXACT {
        exact_chance(base.len(), new.len(), disorder as usize)
    } else {
        let pairs = (base.len() * new.len()) as f64;
        let deviation = (pairs * (base.len() + new.len() + 1) as f64 / 12.0).sqrt();
        Normal::standard().cdf((disorder + 0.5 - pairs / 2.0) / deviation)
    };
    (2.0 * chance).min(1.0)
}

/// Counts among all pairs of one sample from each side.
pub fn count_pairs(base: &[f64], new: &[f64], holds: impl Fn(f64, f64) -> bool) -> usize {
    base.iter()
        .map(|&old| new.iter().filter(|&&new| holds(old, new)).count())
        .sum()
}

/// The share of all orders in which the new sample is the lower in at most `disorder` pairs.
fn exact_chance(base_count: usize, new_count: usize, disorder: usize) -> f64 {
    // orders[k] has k such pairs. These are the coefficients of the Gaussian binomial, built factor by factor.
    let mut orders = vec![0_i128; base_count * new_count + 1];
    orders[0] = 1;
    for step in 1..=new_count {
        for k in (base_count + step..orders.len()).rev() {
            orders[k] -= orders[k - base_count - step];
        }
        for k in step..orders.len() {
            orders[k] += orders[k - step];
        }
    }
    orders[..=disorder].iter().sum::<i128>() as f64 / orders.iter().sum::<i128>() as f64
}
