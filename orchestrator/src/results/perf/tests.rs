use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::compare::{Comparison, Verdict, compare};
use super::ranks::p_value_of_rise;
use super::sampling::{Gate, Samples};
use crate::project::config::stage::When;
use crate::project::config::{Config, Perf};
use crate::project::metrics::{Better, Cases, Metrics, Series, joined};
use crate::project::syntax::values::Tolerance;

fn cases(case: &str, better: Better, samples: &[f64]) -> Cases {
    [(
        case.into(),
        [(
            "m".into(),
            Series {
                better,
                unit: "ms".into(),
                samples: samples.into(),
            },
        )]
        .into(),
    )]
    .into()
}

fn compared(better: Better, base: &[f64], new: &[f64]) -> Comparison {
    compare(&cases("c", better, base), &cases("c", better, new), |_| {
        (Tolerance(0.1), false)
    })
    .unwrap()
    .remove(0)
}

/// Equal sizes and variances make Welch's test Student's: t is 3.674 at 4 degrees of freedom, whose 97.5% point is 2.776.
#[test]
fn the_figures_are_those_of_the_t_distribution() {
    let found = compared(Better::Lower, &[9.0, 10.0, 11.0], &[12.0, 13.0, 14.0]);
    let margin = 2.776 * (2.0f64 / 3.0).sqrt() / 10.0;
    let [low, high] = found.interval.unwrap();
    for (got, expected) in [
        (found.p_value.unwrap(), 0.0213),
        (low, 0.3 - margin),
        (high, 0.3 + margin),
        (found.base.unwrap().cv.unwrap(), 0.1),
    ] {
        assert!((got - expected).abs() < 1e-4, "{got} is not {expected}");
    }
}

#[test]
fn a_regression_passes_both_the_tolerance_and_the_test() {
    use Better::*;
    use Verdict::*;
    let table: [(_, &[f64], &[f64], _); 14] = [
        (Lower, &[10.0, 10.1], &[10.9, 11.0], Unchanged),
        (Lower, &[5.0, 15.0], &[8.0, 18.0], Inconclusive),
        (Lower, &[10.0], &[11.0], Unchanged),
        (Lower, &[10.0], &[11.1, 11.2], Regressed),
        (Higher, &[100.0], &[90.5], Regressed),
        (Higher, &[100.0, 100.0], &[120.0, 120.0], Improved),
        (Lower, &[0.0, 0.0], &[0.0, 0.0], Unchanged),
        (Lower, &[0.0, 0.0], &[1.0, 1.0], Regressed),
        (Higher, &[-10.0], &[-20.0], Regressed),
        (Lower, &[8.0, 18.0], &[5.0, 15.0], Inconclusive),
        // An outlier among the new samples, with enough of them for the rank test and with too few.
        (
            Lower,
            &[9.9, 10.0, 10.1, 10.2],
            &[30.0, 30.1, 30.2, 900.0],
            Regressed,
        ),
        (Lower, &[9.9, 10.1], &[30.0, 900.0], Regressed),
        (Higher, &[99.0, 100.0, 101.0], &[80.0, 81.0, 1.0], Regressed),
        // An outlier in the baseline, which even puts its mean above the new one.
        (
            Lower,
            &[10.0, 10.0, 10.1, 10.1, 10.2, 10.2, 10.3, 900.0],
            &[30.0; 5],
            Regressed,
        ),
    ];
    for (better, base, new, expected) in table {
        assert_eq!(
            compared(better, base, new).verdict,
            expected,
            "{base:?} {new:?}"
        );
    }
    let turned = compare(
        &cases("c", Lower, &[1.0]),
        &cases("c", Higher, &[1.0]),
        |_| (Tolerance(0.1), false),
    );
    assert!(turned.unwrap_err().contains("lower is better"));
}

#[test]
fn noise_takes_more_samples_up_to_the_limit() {
    let config = &Perf {
        samples: 3,
        max_samples: 6,
        ..Perf::default()
    };
    let gate = Gate {
        config,
        when: When::PreMerge,
        hardware: "B200".into(),
        baseline: cases("t", Better::Lower, &[9.9, 10.1]),
    };
    for (values, runs, verdict) in [
        ([10.0; 2], 3, Verdict::Unchanged),
        ([30.0, 1.0], 6, Verdict::Inconclusive),
    ] {
        let mut so_far = Samples::default();
        let weigh = |&value| {
            gate.weigh(
                "t",
                &mut so_far,
                cases("", Better::Lower, &[value; 50]),
                false,
            )
            .unwrap()
        };
        let found = values.iter().cycle().find_map(weigh).unwrap();
        assert_eq!((found.runs, found.comparisons[0].verdict), (runs, verdict));
        assert_eq!(found.measured()["t"]["m"].samples.len(), runs);
    }
}

/// The expected values are twice those of SciPy's one-sided `mannwhitneyu`.
#[test]
fn the_rank_test_has_the_known_p_values() {
    let steps =
        |start: f64, count: u32| Vec::from_iter((0..count).map(|step| start + f64::from(step)));
    for (base, new, expected) in [
        (steps(0.0, 3), steps(9.0, 3), 0.1),
        (steps(0.0, 5), steps(9.0, 5), 0.007937),
        (steps(0.0, 15), steps(9.5, 5), 0.052632),
        (steps(0.0, 50), steps(5.5, 50), 0.073535),
        (steps(0.0, 80), steps(19.5, 60), 0.016484),
        (steps(9.0, 5), steps(0.0, 5), 1.0),
    ] {
        let found = p_value_of_rise(&base, &new);
        assert!((found - expected).abs() < 1e-6, "{found} is not {expected}");
    }
}

#[test]
fn a_noisy_metric_cannot_undo_the_verdict_of_another() {
    let both = |steady: &[f64], noisy: &[f64]| {
        joined(
            cases("t / steady", Better::Lower, steady),
            cases("t / noisy", Better::Lower, noisy),
        )
    };
    let config = &Perf {
        samples: 2,
        max_samples: 4,
        ..Perf::default()
    };
    let gate = Gate {
        config,
        when: When::PreMerge,
        hardware: "B200".into(),
        baseline: both(&[10.0; 2], &[10.0; 2]),
    };
    let mut so_far = Samples::default();
    let found = [(13.0, 30.0), (13.0, 1.0), (1.0, 30.0), (1.0, 1.0)]
        .into_iter()
        .find_map(|(steady, noisy)| {
            let reported = joined(
                cases("steady", Better::Lower, &[steady]),
                cases("noisy", Better::Lower, &[noisy]),
            );
            gate.weigh("t", &mut so_far, reported, false).unwrap()
        });
    let verdicts: Vec<_> = found
        .unwrap()
        .comparisons
        .iter()
        .map(|one| one.verdict)
        .collect();
    assert_eq!(verdicts, [Verdict::Inconclusive, Verdict::Regressed]);
}

/// Around `centre`, with ties and a rare outlier to either side.
fn samples(centre: f64, count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<f64>> {
    let factor = prop_oneof![12 => 0.85..1.15, 3 => Just(1.0), 1 => 0.1..30.0];
    prop::collection::vec(factor.prop_map(move |factor| centre * factor), count)
}

/// Feeds the gate one sample a run, for as long as it asks.
fn is_red_in_a_run(better: Better, base: &[f64], new: &[f64]) -> bool {
    let config = &Perf {
        samples: 3,
        max_samples: new.len(),
        ..Perf::default()
    };
    let gate = Gate {
        config,
        when: When::PreMerge,
        hardware: "B200".into(),
        baseline: cases("t", better, base),
    };
    let mut so_far = Samples::default();
    let weigh = |&sample| {
        gate.weigh("t", &mut so_far, cases("", better, &[sample]), false)
            .unwrap()
    };
    new.iter().find_map(weigh).unwrap().failure().is_some()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_worse_sample_never_helps(
        base in samples(10.0, 1..9),
        mut new in (7.0..14.0).prop_flat_map(|centre| samples(centre, 3..8)),
        better in prop::sample::select(&[Better::Lower, Better::Higher][..]),
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![1.0..1.2, 1.0..100.0]), 1..4),
    ) {
        let standing = |new: &[f64]| {
            let found = compared(better, &base, new);
            let is_regressed = found.verdict == Verdict::Regressed;
            let is_suspected = is_regressed || found.is_unproven_regression();
            [found.verdict != Verdict::Improved, is_suspected, is_regressed, is_red_in_a_run(better, &base, new)]
        };
        let mut before = standing(&new);
        for (index, factor) in changes {
            *index.get_mut(&mut new) *= if better == Better::Lower { factor } else { 1.0 / factor };
            let after = standing(&new);
            prop_assert!(before.iter().zip(after).all(|(&was, is)| is || !was), "{before:?}, then {after:?}: {new:?}");
            before = after;
        }
    }
}

#[test]
fn rules_go_by_test_metric_and_kind_of_stage() {
    let rules = "[{metrics: ['p99*'], soft: true}, {when: post_merge, tolerance: 5%}, {tests: ['cpu/*'], tolerance: 2x}]";
    let perf = Config::parse(
        "ci-run.yml",
        &format!("suites: {{py: {{}}}}\nperf: {{rules: {rules}}}"),
    )
    .unwrap()
    .perf;
    assert_eq!(
        perf.terms("cpu/a", "p99_itl", When::PostMerge),
        (Tolerance(0.05), true)
    );
    assert_eq!(
        perf.terms("cpu/a", "time", When::PreMerge),
        (Tolerance(1.0), false)
    );
    assert_eq!(
        perf.terms("gpu/a", "time", When::PreMerge),
        (Tolerance(0.1), false)
    );
    assert_eq!(
        ["10", "-1%", "0.5x", "nan%"].map(|text| text.parse::<Tolerance>().ok()),
        [None; 4]
    );
}

#[test]
fn a_baseline_reads_back_as_it_was_written() {
    let written = Metrics::new(cases("a.py::t[\"é\"] / 8", Better::Higher, &[0.1, 2e-9]));
    assert_eq!(
        Metrics::parse("b.json", &written.to_text()).unwrap(),
        written
    );
}
