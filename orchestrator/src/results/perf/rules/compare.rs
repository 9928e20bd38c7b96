//! Compares each metric with its baseline, for both `perf compare` and the gate in a run.

use std::collections::BTreeSet;

use super::comparison::Side;
use super::judge::judge;
use super::statistics::{coefficient_of_variation, finite_ratio, mean, welch_test};
use crate::project::config::GateSettings;
use crate::project::metrics::{Better, Cases, Series, all_series};
use crate::project::syntax::values::Tolerance;

use super::comparison::{Comparison, MetricVerdict};

/// Compares every metric that either side has, in the order of case and metric.
///
/// `gate_settings_of` takes a metric's name. The error describes a metric whose unit or direction
/// changed.
pub fn compare(
    base: &Cases,
    new: &Cases,
    gate_settings_of: impl Fn(&str) -> GateSettings,
) -> Result<Vec<Comparison>, String> {
    let names: BTreeSet<_> = all_series(base)
        .chain(all_series(new))
        .map(|named| (named.case, named.metric))
        .collect();
    let mut comparisons = Vec::new();
    for (case, metric) in names {
        let base_series = base.get(case).and_then(|metrics| metrics.get(metric));
        let new_series = new.get(case).and_then(|metrics| metrics.get(metric));
        let gate_settings = gate_settings_of(metric);
        let comparison = match (base_series, new_series) {
            (Some(base), Some(new)) => compare_series(case, metric, base, new, gate_settings)?,
            (Some(base), None) => Comparison {
                base: Some(side_of(base)),
                ..without_figures(case, metric, base, gate_settings, MetricVerdict::Missing)
            },
            (None, Some(new)) => Comparison {
                new: Some(side_of(new)),
                ..without_figures(case, metric, new, gate_settings, MetricVerdict::New)
            },
            (None, None) => continue,
        };
        comparisons.push(comparison);
    }
    Ok(comparisons)
}

/// Compares a metric that both sides have.
fn compare_series(
    case: &str,
    metric: &str,
    base: &Series,
    new: &Series,
    gate_settings: GateSettings,
) -> Result<Comparison, String> {
    if base.unit != new.unit || base.better != new.better {
        return Err(format!(
            "{metric} of {case} was in {}, and is now in {}",
            describe_scale(base),
            describe_scale(new)
        ));
    }
    let Tolerance(tolerance) = gate_settings.tolerance;
    let judgement = judge(&base.samples, &new.samples, new.better, tolerance);
    let welch = welch_test(&base.samples, &new.samples);

    let base_side = side_of(base);
    let new_side = side_of(new);
    let difference = new_side.mean - base_side.mean;
    let relative = |amount: f64| finite_ratio(amount, base_side.mean.abs());
    let interval = welch.as_ref().and_then(|welch| {
        let low = relative(difference - welch.margin)?;
        let high = relative(difference + welch.margin)?;
        Some([low, high])
    });
    Ok(Comparison {
        change: relative(difference),
        interval,
        p_value: welch.map(|welch| welch.p_value),
        rank_p_value: judgement.rank_p_value,
        base: Some(base_side),
        new: Some(new_side),
        ..without_figures(case, metric, new, gate_settings, judgement.verdict)
    })
}

/// A comparison that has no samples or statistics yet. `series` gives its unit and direction.
fn without_figures(
    case: &str,
    metric: &str,
    series: &Series,
    gate_settings: GateSettings,
    verdict: MetricVerdict,
) -> Comparison {
    let Tolerance(tolerance) = gate_settings.tolerance;
    Comparison {
        case: case.to_owned(),
        metric: metric.to_owned(),
        verdict,
        change: None,
        interval: None,
        p_value: None,
        rank_p_value: None,
        tolerance,
        soft: gate_settings.soft,
        better: series.better,
        unit: series.unit.clone(),
        base: None,
        new: None,
    }
}

fn side_of(series: &Series) -> Side {
    Side {
        mean: mean(&series.samples),
        cv: coefficient_of_variation(&series.samples),
        samples: series.samples.clone(),
    }
}

/// The unit and the direction, as in `"ms", where lower is better`.
fn describe_scale(series: &Series) -> String {
    let direction = match series.better {
        Better::Lower => "lower",
        Better::Higher => "higher",
    };
    format!("{:?}, where {direction} is better", series.unit)
}
