//! The format of a benchmark's measurements, both in the file that it reports and in a baseline.
//!
//! A test reports cases, and each case has metrics. Baselines are committed to users' repositories,
//! and later releases must still read them: give any new field a default, and change no old one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use statrs::statistics::{Data, Median};

use super::syntax::source::Source;
use crate::error::{Diagnostic, refuse_newer};

const VERSION: u32 = 1;
/// Separates a test's id from the name of one of its cases.
const CASE_SEPARATOR: &str = " / ";
const FORMAT_EXAMPLE: &str = concat!(
    r#"{"version": 1, "cases": {"NAME": {"METRIC": "#,
    r#"{"better": "lower", "unit": "ms", "samples": [1.0]}}}}"#
);

/// Measurements by the name of the case, and then by the name of the metric.
pub type Cases = BTreeMap<String, BTreeMap<String, Series>>;

/// The contents of a metrics file or a baseline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub version: u32,
    pub cases: Cases,
}

/// The samples of one metric.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub better: Better,
    #[serde(default)]
    pub unit: String,
    pub samples: Vec<f64>,
}

/// The direction in which a metric improves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Better {
    #[serde(alias = "Lower", alias = "LOWER")]
    Lower,
    #[serde(alias = "Higher", alias = "HIGHER")]
    Higher,
}

/// A file in ci-run's format, which has `cases`, or in pytest-benchmark's, which has `benchmarks`.
#[derive(Deserialize)]
struct File {
    cases: Option<Cases>,
    benchmarks: Option<Vec<Timed>>,
}

/// One timed test in pytest-benchmark's JSON.
#[derive(Deserialize)]
struct Timed {
    fullname: String,
    stats: Stats,
}

/// pytest-benchmark's statistics over the rounds of one test, in seconds.
#[derive(Deserialize)]
struct Stats {
    median: f64,
}

impl Metrics {
    pub fn new(cases: Cases) -> Self {
        Self {
            version: VERSION,
            cases,
        }
    }

    /// Parses a file in ci-run's format or in pytest-benchmark's.
    pub fn parse(file_name: &str, text: &str) -> Result<Self, Vec<Diagnostic>> {
        let source = Source::new(file_name, text);
        source.check_not_corrupted()?;
        refuse_newer(file_name, read_version(text), VERSION).map_err(|error| vec![error])?;
        let file: File = serde_json::from_str(text)
            .map_err(|cause| format_error(&source, cause.line() as u32, cause.to_string()))?;
        let cases = match (file.cases, file.benchmarks) {
            (Some(cases), _) => cases,
            (None, Some(timed_tests)) => cases_from_pytest_benchmark(timed_tests),
            (None, None) => return Err(format_error(&source, 0, "holds no `cases`".into())),
        };
        for NamedSeries {
            case,
            metric,
            series,
        } in all_series(&cases)
        {
            if series.samples.is_empty() {
                let message = format!("the metric {metric:?} of case {case:?} has no samples");
                return Err(format_error(&source, 0, message));
            }
        }
        Ok(Self::new(cases))
    }

    /// The text of the file: sorted, with one metric a line, so that a change can be reviewed.
    pub fn to_text(&self) -> String {
        let cases: Vec<_> = self
            .cases
            .iter()
            .map(|(name, metrics)| format_case(name, metrics))
            .collect();
        let cases = cases.join(",\n");
        format!("{{\n  \"version\": {VERSION},\n  \"cases\": {{\n{cases}\n  }}\n}}\n")
    }
}

/// The file's `version`, if that is a number. pytest-benchmark has its own version there, as text.
fn read_version(text: &str) -> Option<u64> {
    let file: serde_json::Value = serde_json::from_str(text).ok()?;
    file["version"].as_u64()
}

fn format_error(source: &Source, line: u32, message: String) -> Vec<Diagnostic> {
    let help = format!("metrics are {FORMAT_EXAMPLE}, or pytest-benchmark's JSON");
    vec![source.error(line, message).help(help)]
}

/// Gives each test the single metric `time`. The rounds of a test all ran in one process, so they
/// are not independent, and their median counts as one sample.
fn cases_from_pytest_benchmark(timed_tests: Vec<Timed>) -> Cases {
    let mut cases = Cases::new();
    for test in timed_tests {
        let time = Series {
            better: Better::Lower,
            unit: "s".into(),
            samples: vec![test.stats.median],
        };
        cases.insert(test.fullname, BTreeMap::from([("time".to_owned(), time)]));
    }
    cases
}

fn format_case(name: &str, metrics: &BTreeMap<String, Series>) -> String {
    let lines: Vec<_> = metrics
        .iter()
        .map(|(metric, series)| format!("      {}: {}", json!(metric), json!(series)))
        .collect();
    format!("    {}: {{\n{}\n    }}", json!(name), lines.join(",\n"))
}

/// A series, with the names of its case and its metric.
pub struct NamedSeries<'c> {
    pub case: &'c String,
    pub metric: &'c String,
    pub series: &'c Series,
}

/// Every series, in the order of case and metric.
pub fn all_series(cases: &Cases) -> impl Iterator<Item = NamedSeries<'_>> {
    cases.iter().flat_map(|(case, metrics)| {
        metrics.iter().map(move |(metric, series)| NamedSeries {
            case,
            metric,
            series,
        })
    })
}

/// The union of two sets of cases. If both have the same metric of a case, `more` wins.
pub fn merge_cases(mut cases: Cases, more: Cases) -> Cases {
    for (case, metrics) in more {
        cases.entry(case).or_default().extend(metrics);
    }
    cases
}

/// The name under which a test's case is stored: `TEST / CASE`.
///
/// The test's id alone is used if the case has no name, or if its name is only the end of that id,
/// like the node id that pytest-benchmark reports.
pub fn case_name(test: &str, case: &str) -> String {
    let repeats_test_id = case.contains("::") && test.ends_with(case);
    if case.is_empty() || repeats_test_id {
        test.to_owned()
    } else {
        format!("{test}{CASE_SEPARATOR}{case}")
    }
}

/// The ids of the tests to which a stored case could belong. There may be several, because a test's
/// parameters may also contain the separator.
pub fn possible_tests(case: &str) -> impl Iterator<Item = &str> {
    case.match_indices(CASE_SEPARATOR)
        .map(|(end, _)| &case[..end])
        .chain([case])
}

/// The stored cases that belong to one test, each with its name.
pub fn cases_of_test<'c>(
    cases: &'c Cases,
    test: &str,
) -> impl Iterator<Item = (&'c String, &'c BTreeMap<String, Series>)> + use<'c> {
    let unnamed_case = cases.get_key_value(test);
    let prefix = format!("{test}{CASE_SEPARATOR}");
    let named_cases = cases
        .range(prefix.clone()..)
        .take_while(move |(case, _)| case.starts_with(&prefix));
    unnamed_case.into_iter().chain(named_cases)
}

impl Series {
    /// Replaces the samples by their median. Repeats within one process vary less than separate
    /// runs do, so counting each of them would understate the noise.
    pub fn into_one_sample(self) -> Self {
        Self {
            samples: vec![median(&self.samples)],
            ..self
        }
    }
}

pub fn median(samples: &[f64]) -> f64 {
    Data::new(samples.to_vec()).median()
}
