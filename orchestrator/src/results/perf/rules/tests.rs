//! Tests of the statistics, of the rule that judges a metric, and of the sampling.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::benchmark::Benchmark;
use super::compare::compare;
use super::comparison::{Comparison, MetricVerdict};
use super::ranks::p_value_of_rise;
use super::sampling::{Gate, Samples, is_unproven_regression};
use crate::project::config::stage::When;
use crate::project::config::{Config, GateSettings, Perf};
use crate::project::metrics::{Better, Cases, Metrics, Series, merge_cases};
use crate::project::syntax::values::Tolerance;

const GATE_SETTINGS: GateSettings = GateSettings {
    tolerance: Tolerance(0.1),
    soft: false,
};

/// One case whose only metric is `m`.
fn cases(case: &str, better: Better, samples: &[f64]) -> Cases {
    let series = Series {
        better,
        unit: "ms".into(),
        samples: samples.into(),
    };
    let metrics = [("m".into(), series)].into();
    [(case.into(), metrics)].into()
}

fn compare_samples(better: Better, base: &[f64], new: &[f64]) -> Comparison {
    let base = cases("c", better, base);
    let new = cases("c", better, new);
    compare(&base, &new, |_| GATE_SETTINGS).unwrap().remove(0)
}

/// Gives the gate one run of the test `t` after another, until it has enough.
fn run_gate(config: &Perf, baseline: Cases, runs: impl IntoIterator<Item = Cases>) -> Benchmark {
    let gate = Gate {
        config,
        when: When::PreMerge,
        hardware: "B200".into(),
        baseline,
    };
    let samples_are_independent = false;
    let mut samples = Samples::default();
    for reported in runs {
        let result = gate.add_run("t", &mut samples, reported, samples_are_independent);
        if let Some(benchmark) = result.unwrap() {
            return benchmark;
        }
    }
    panic!("the gate wants more runs than there are");
}

/// With equal sizes and variances, Welch's test is Student's. Here t is 3.674 with 4 degrees of
/// freedom, for which the 97.5% quantile is 2.776.
#[test]
fn the_figures_are_those_of_the_t_distribution() {
    let comparison = compare_samples(Better::Lower, &[9.0, 10.0, 11.0], &[12.0, 13.0, 14.0]);
    let margin = 2.776 * (2.0f64 / 3.0).sqrt() / 10.0;
    let [low, high] = comparison.interval.unwrap();
    for (actual, expected) in [
        (comparison.p_value.unwrap(), 0.0213),
        (low, 0.3 - margin),
        (high, 0.3 + margin),
        (comparison.base.unwrap().cv.unwrap(), 0.1),
    ] {
        assert!(
            (actual - expected).abs() < 1e-4,
            "{actual} is not {expected}"
        );
    }
}

#[test]
fn a_regression_must_exceed_the_tolerance_and_be_significant() {
    use Better::*;
    use MetricVerdict::*;

    #[track_caller]
    fn check(better: Better, base: &[f64], new: &[f64], expected: MetricVerdict) {
        assert_eq!(compare_samples(better, base, new).verdict, expected);
    }

    check(Lower, &[10.0, 10.1], &[10.9, 11.0], Unchanged);
    check(Lower, &[5.0, 15.0], &[8.0, 18.0], Inconclusive);
    check(Lower, &[10.0], &[11.0], Unchanged);
    check(Lower, &[10.0], &[11.1, 11.2], Regressed);
    check(Higher, &[100.0], &[90.5], Regressed);
    check(Higher, &[100.0, 100.0], &[120.0, 120.0], Improved);
    check(Lower, &[0.0, 0.0], &[0.0, 0.0], Unchanged);
    check(Lower, &[0.0, 0.0], &[1.0, 1.0], Regressed);
    check(Higher, &[-10.0], &[-20.0], Regressed);
    check(Lower, &[8.0, 18.0], &[5.0, 15.0], Inconclusive);

    // The new samples have an outlier. The first case has enough samples for the rank test, and the
    // others have too few.
    check(
        Lower,
        &[9.9, 10.0, 10.1, 10.2],
        &[30.0, 30.1, 30.2, 900.0],
        Regressed,
    );
    check(Lower, &[9.9, 10.1], &[30.0, 900.0], Regressed);
    check(Higher, &[99.0, 100.0, 101.0], &[80.0, 81.0, 1.0], Regressed);

    // The baseline has an outlier, which even puts its mean above the new one.
    let base = [10.0, 10.0, 10.1, 10.1, 10.2, 10.2, 10.3, 900.0];
    check(Lower, &base, &[30.0; 5], Regressed);
}

#[test]
fn a_metric_whose_direction_changed_is_an_error() {
    let base = cases("c", Better::Lower, &[1.0]);
    let new = cases("c", Better::Higher, &[1.0]);
    let message = compare(&base, &new, |_| GATE_SETTINGS).unwrap_err();
    assert!(message.contains("lower is better"));
}

#[test]
fn noise_takes_more_samples_up_to_the_limit() {
    let config = Perf {
        samples: 3,
        max_samples: 6,
        ..Perf::default()
    };
    let run_alternating = |values: [f64; 2]| {
        let baseline = cases("t", Better::Lower, &[9.9, 10.1]);
        // The 50 repeats within one run count as one sample.
        let runs = values.map(|value| cases("", Better::Lower, &[value; 50]));
        run_gate(&config, baseline, runs.into_iter().cycle())
    };

    let steady = run_alternating([10.0, 10.0]);
    assert_eq!(steady.runs, 3);
    assert_eq!(steady.comparisons[0].verdict, MetricVerdict::Unchanged);
    assert_eq!(steady.measured()["t"]["m"].samples.len(), 3);

    let noisy = run_alternating([30.0, 1.0]);
    assert_eq!(noisy.runs, 6);
    assert_eq!(noisy.comparisons[0].verdict, MetricVerdict::Inconclusive);
    assert_eq!(noisy.measured()["t"]["m"].samples.len(), 6);
}

/// The expected values are twice those of SciPy's one-sided `mannwhitneyu`.
#[test]
fn the_rank_test_has_the_known_p_values() {
    fn steps(start: f64, count: u32) -> Vec<f64> {
        (0..count).map(|step| start + f64::from(step)).collect()
    }

    #[track_caller]
    fn check(base: &[f64], new: &[f64], expected: f64) {
        let actual = p_value_of_rise(base, new);
        assert!(
            (actual - expected).abs() < 1e-6,
            "{actual} is not {expected}"
        );
    }

    check(&steps(0.0, 3), &steps(9.0, 3), 0.1);
    check(&steps(0.0, 5), &steps(9.0, 5), 0.007937);
    check(&steps(0.0, 15), &steps(9.5, 5), 0.052632);
    check(&steps(0.0, 50), &steps(5.5, 50), 0.073535);
    check(&steps(0.0, 80), &steps(19.5, 60), 0.016484);
    check(&steps(9.0, 5), &steps(0.0, 5), 1.0);
}

#[test]
fn a_noisy_metric_cannot_undo_the_verdict_of_another() {
    let config = Perf {
        samples: 2,
        max_samples: 4,
        ..Perf::default()
    };
    let baseline = merge_cases(
        cases("t / steady", Better::Lower, &[10.0; 2]),
        cases("t / noisy", Better::Lower, &[10.0; 2]),
    );
    let run = |steady: f64, noisy: f64| {
        merge_cases(
            cases("steady", Better::Lower, &[steady]),
            cases("noisy", Better::Lower, &[noisy]),
        )
    };
    let runs = [
        run(13.0, 30.0),
        run(13.0, 1.0),
        run(1.0, 30.0),
        run(1.0, 1.0),
    ];

    let benchmark = run_gate(&config, baseline, runs);
    let verdicts: Vec<_> = benchmark
        .comparisons
        .iter()
        .map(|comparison| comparison.verdict)
        .collect();
    assert_eq!(
        verdicts,
        [MetricVerdict::Inconclusive, MetricVerdict::Regressed]
    );
}

/// Samples around `centre`, with ties and a rare outlier to either side.
fn any_samples(centre: f64, count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<f64>> {
    let factor = prop_oneof![12 => 0.85..1.15, 3 => Just(1.0), 1 => 0.1..30.0];
    prop::collection::vec(factor.prop_map(move |factor| centre * factor), count)
}

/// Which sample to make worse, and by what factor.
fn any_worsening() -> impl Strategy<Value = (prop::sample::Index, f64)> {
    let factor = prop_oneof![1.0..1.2, 1.0..100.0];
    (any::<prop::sample::Index>(), factor)
}

/// Whether the test fails if the gate gets one sample a run, for as long as it asks.
fn is_red_in_a_run(better: Better, base: &[f64], new: &[f64]) -> bool {
    let config = Perf {
        samples: 3,
        max_samples: new.len(),
        ..Perf::default()
    };
    let runs = new.iter().map(|&sample| cases("", better, &[sample]));
    let benchmark = run_gate(&config, cases("t", better, base), runs);
    benchmark.failure().is_some()
}

/// The findings against the new samples. None may turn false when a sample gets worse.
fn bad_signs(better: Better, base: &[f64], new: &[f64]) -> [bool; 4] {
    let comparison = compare_samples(better, base, new);
    let is_not_improved = comparison.verdict != MetricVerdict::Improved;
    let is_regressed = comparison.verdict == MetricVerdict::Regressed;
    let is_suspected = is_regressed || is_unproven_regression(&comparison);
    let is_red = is_red_in_a_run(better, base, new);
    [is_not_improved, is_suspected, is_regressed, is_red]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_worse_sample_never_helps(
        base in any_samples(10.0, 1..9),
        mut new in (7.0..14.0).prop_flat_map(|centre| any_samples(centre, 3..8)),
        better in prop::sample::select(&[Better::Lower, Better::Higher][..]),
        worsenings in prop::collection::vec(any_worsening(), 1..4),
    ) {
        let mut before = bad_signs(better, &base, &new);
        for (index, factor) in worsenings {
            *index.get_mut(&mut new) *= match better {
                Better::Lower => factor,
                Better::Higher => 1.0 / factor,
            };
            let after = bad_signs(better, &base, &new);
            for (was_bad, is_bad) in before.into_iter().zip(after) {
                prop_assert!(is_bad || !was_bad, "{before:?}, then {after:?}: {new:?}");
            }
            before = after;
        }
    }
}

#[test]
fn rules_go_by_test_metric_and_kind_of_stage() {
    let rules = "[{metrics: ['p99*'], soft: true}, \
                 {when: post_merge, tolerance: 5%}, \
                 {tests: ['cpu/*'], tolerance: 2x}]";
    let project_file = format!("suites: {{py: {{}}}}\nperf: {{rules: {rules}}}");
    let perf = Config::parse("ci-run.yml", &project_file).unwrap().perf;
    assert_eq!(
        perf.gate_settings("cpu/a", "p99_itl", When::PostMerge),
        GateSettings {
            tolerance: Tolerance(0.05),
            soft: true
        }
    );
    assert_eq!(
        perf.gate_settings("cpu/a", "time", When::PreMerge),
        GateSettings {
            tolerance: Tolerance(1.0),
            soft: false
        }
    );
    assert_eq!(
        perf.gate_settings("gpu/a", "time", When::PreMerge),
        GateSettings {
            tolerance: Tolerance(0.1),
            soft: false
        }
    );
}

#[test]
fn invalid_tolerances_are_refused() {
    for text in ["10", "-1%", "0.5x", "nan%"] {
        assert!(text.parse::<Tolerance>().is_err(), "{text}");
    }
}

#[test]
fn a_baseline_reads_back_as_it_was_written() {
    let written = Metrics::new(cases("a.py::t[\"é\"] / 8", Better::Higher, &[0.1, 2e-9]));
    assert_eq!(
        Metrics::parse("b.json", &written.to_text()).unwrap(),
        written
    );
}
