//! A metrics file or baseline. Later releases must read it: add fields with defaults, change none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use statrs::statistics::{Data, Median};

use super::syntax::source::Source;
use crate::error::{Diagnostic, refuse_newer};

const VERSION: u32 = 1;
/// Stands between a test's id and the name of one of its cases.
const JOINT: &str = " / ";

/// By case, and then by metric.
pub type Cases = BTreeMap<String, BTreeMap<String, Series>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub version: u32,
    pub cases: Cases,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub better: Better,
    #[serde(default)]
    pub unit: String,
    pub samples: Vec<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Better {
    #[serde(alias = "Lower", alias = "LOWER")]
    Lower,
    #[serde(alias = "Higher", alias = "HIGHER")]
    Higher,
}

/// Our format, or pytest-benchmark's.
#[derive(Deserialize)]
struct File {
    cases: Option<Cases>,
    benchmarks: Option<Vec<Timed>>,
}

#[derive(Deserialize)]
struct Timed {
    fullname: String,
    stats: Stats,
}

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

    pub fn parse(name: &str, text: &str) -> Result<Self, Vec<Diagnostic>> {
        let source = Source::new(name, text);
        source.refuse_damage()?;
        let wrong = |line: usize, cause: String| {
            let form = r#"{"version": 1, "cases": {"NAME": {"METRIC": {"better": "lower", "unit": "ms", "samples": [1.0]}}}}"#;
            vec![
                source
                    .error(line as u32, cause)
                    .help(format!("metrics are {form}, or pytest-benchmark's JSON")),
            ]
        };
        // pytest-benchmark has its own version there, as text.
        let head: serde_json::Value = serde_json::from_str(text).unwrap_or_default();
        refuse_newer(name, head["version"].as_u64(), VERSION).map_err(|newer| vec![newer])?;
        let file: File =
            serde_json::from_str(text).map_err(|cause| wrong(cause.line(), cause.to_string()))?;
        let cases: Cases = match (file.cases, file.benchmarks) {
            (Some(cases), _) => cases,
            // Its rounds share a process, so together they are one sample.
            (None, Some(timed)) => {
                Cases::from_iter(timed.into_iter().map(|Timed { fullname, stats }| {
                    let time = Series {
                        better: Better::Lower,
                        unit: "s".into(),
                        samples: vec![stats.median],
                    };
                    (fullname, [("time".to_owned(), time)].into())
                }))
            }
            (None, None) => return Err(wrong(0, "holds no `cases`".into())),
        };
        if let Some((case, metric, _)) = each(&cases).find(|(.., series)| series.samples.is_empty())
        {
            return Err(wrong(
                0,
                format!("the metric {metric:?} of case {case:?} has no samples"),
            ));
        }
        Ok(Self::new(cases))
    }

    /// Sorted, with one metric a line, so that a change to a baseline can be reviewed.
    pub fn to_text(&self) -> String {
        let case = |(name, metrics): (&String, &BTreeMap<String, Series>)| {
            let lines: Vec<_> = metrics
                .iter()
                .map(|(name, series)| format!("      {}: {}", json!(name), json!(series)))
                .collect();
            format!("    {}: {{\n{}\n    }}", json!(name), lines.join(",\n"))
        };
        let cases: Vec<_> = self.cases.iter().map(case).collect();
        format!(
            "{{\n  \"version\": {VERSION},\n  \"cases\": {{\n{}\n  }}\n}}\n",
            cases.join(",\n")
        )
    }
}

pub fn each(cases: &Cases) -> impl Iterator<Item = (&String, &String, &Series)> {
    cases.iter().flat_map(|(case, metrics)| {
        metrics
            .iter()
            .map(move |(metric, series)| (case, metric, series))
    })
}

pub fn joined(mut cases: Cases, more: Cases) -> Cases {
    more.into_iter()
        .for_each(|(case, metrics)| cases.entry(case).or_default().extend(metrics));
    cases
}

/// The name under which a case of this test is kept.
pub fn case_name(test: &str, case: &str) -> String {
    if test.ends_with(case) && (case.is_empty() || case.contains("::")) {
        test.to_owned()
    } else {
        format!("{test}{JOINT}{case}")
    }
}

/// The ids of which this could be a case's name. A test's parameters may hold the joint too.
pub fn possible_tests(case: &str) -> impl Iterator<Item = &str> {
    case.match_indices(JOINT)
        .map(|(end, _)| &case[..end])
        .chain([case])
}

pub fn of_test<'c>(
    cases: &'c Cases,
    test: &str,
) -> impl Iterator<Item = (&'c String, &'c BTreeMap<String, Series>)> + use<'c> {
    let start = format!("{test}{JOINT}");
    let named = cases
        .range(start.clone()..)
        .take_while(move |(case, _)| case.starts_with(&start));
    cases.get_key_value(test).into_iter().chain(named)
}

impl Series {
    /// Repeats within one process understate the noise, so they count once.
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
