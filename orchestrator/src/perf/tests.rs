use super::compare::{Comparison, Verdict, compare};
use super::metrics::{Better, Cases, Metrics, Series};
use super::sampling::{Gate, Samples};
use crate::input::config::{Config, Perf};
use crate::input::stage::When;
use crate::input::values::Tolerance;

fn cases(case: &str, better: Better, samples: &[f64]) -> Cases {
    [(case.into(), [("m".into(), Series { better, unit: "ms".into(), samples: samples.into() })].into())].into()
}

fn compared(better: Better, base: &[f64], new: &[f64]) -> Comparison {
    compare(&cases("c", better, base), &cases("c", better, new), |_| (Tolerance(0.1), false)).unwrap().remove(0)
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
    let table: [(_, &[f64], &[f64], _); 9] = [
        (Lower, &[10.0, 10.1], &[10.9, 11.0], Unchanged),
        (Lower, &[5.0, 15.0], &[8.0, 18.0], Inconclusive),
        (Lower, &[10.0], &[11.0], Unchanged),
        (Lower, &[10.0], &[11.1, 11.2], Regressed),
        (Higher, &[100.0], &[90.5], Regressed),
        (Higher, &[100.0, 100.0], &[120.0, 120.0], Improved),
        (Lower, &[0.0, 0.0], &[0.0, 0.0], Unchanged),
        (Lower, &[0.0, 0.0], &[1.0, 1.0], Regressed),
        (Higher, &[-10.0], &[-20.0], Regressed),
    ];
    for (better, base, new, expected) in table {
        assert_eq!(compared(better, base, new).verdict, expected, "{base:?} {new:?}");
    }
    let turned = compare(&cases("c", Lower, &[1.0]), &cases("c", Higher, &[1.0]), |_| (Tolerance(0.1), false));
    assert!(turned.unwrap_err().contains("lower is better"));
}

#[test]
fn noise_takes_more_samples_up_to_the_limit() {
    let config = &Perf { samples: 3, max_samples: 6, ..Perf::default() };
    let gate = Gate {
        config,
        when: When::PreMerge,
        hardware: "B200".into(),
        baseline: cases("t", Better::Lower, &[9.9, 10.1]),
    };
    for (values, runs, verdict) in [([10.0; 2], 3, Verdict::Unchanged), ([30.0, 1.0], 6, Verdict::Inconclusive)] {
        let mut so_far = Samples::default();
        let weigh = |&value| gate.weigh("t", &mut so_far, cases("", Better::Lower, &[value; 50]), false).unwrap();
        let found = values.iter().cycle().find_map(weigh).unwrap();
        assert_eq!((found.runs, found.comparisons[0].verdict), (runs, verdict));
        assert_eq!(found.measured()["t"]["m"].samples.len(), runs);
    }
}

#[test]
fn rules_go_by_test_metric_and_kind_of_stage() {
    let rules =
        "[{metrics: ['p99*'], soft: true}, {when: post_merge, tolerance: 5%}, {tests: ['cpu/*'], tolerance: 2x}]";
    let perf = Config::parse("ci-run.yml", &format!("suites: {{py: {{}}}}\nperf: {{rules: {rules}}}")).unwrap().perf;
    assert_eq!(perf.terms("cpu/a", "p99_itl", When::PostMerge), (Tolerance(0.05), true));
    assert_eq!(perf.terms("cpu/a", "time", When::PreMerge), (Tolerance(1.0), false));
    assert_eq!(perf.terms("gpu/a", "time", When::PreMerge), (Tolerance(0.1), false));
    assert_eq!(["10", "-1%", "0.5x", "nan%"].map(|text| text.parse::<Tolerance>().ok()), [None; 4]);
}

#[test]
fn a_baseline_reads_back_as_it_was_written() {
    let written = Metrics::new(cases("a.py::t[\"é\"] / 8", Better::Higher, &[0.1, 2e-9]));
    assert_eq!(Metrics::parse("b.json", &written.to_text()).unwrap(), written);
}
