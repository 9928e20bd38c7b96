//! Welch's test, which assumes nothing about the two sides' variances.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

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
    let [(a, a_free), (b, b_free)] =
        [base, new].map(|side| (side.variance() / side.len() as f64, side.len() as f64 - 1.0));
    let (difference, error) = (new.mean() - base.mean(), (a + b).sqrt());
    let freedom = 1.0 / ((a / (a + b)).powi(2) / a_free + (b / (a + b)).powi(2) / b_free);
    Some(match StudentsT::new(0.0, 1.0, freedom) {
        Ok(t) if (difference / error).is_finite() => {
            Welch { p_value: 2.0 * t.sf((difference / error).abs()), margin: t.inverse_cdf(0.975) * error }
        }
        // Neither side varies, as with a count of instructions.
        _ => Welch { p_value: f64::from(difference == 0.0), margin: 0.0 },
    })
}

pub fn mean(samples: &[f64]) -> f64 {
    samples.mean()
}

pub fn median(samples: &[f64]) -> f64 {
    Data::new(samples.to_vec()).median()
}

/// The standard deviation over the mean.
pub fn variation(samples: &[f64]) -> Option<f64> {
    Some(samples.std_dev() / samples.mean().abs()).filter(|ratio| ratio.is_finite())
}
