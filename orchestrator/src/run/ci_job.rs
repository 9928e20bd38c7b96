//! Which of a CI system's parallel jobs this is, from its variables.

use crate::error::{Diagnostic, Error, Result};

struct System {
    index: &'static str,
    /// None where the system gives no total, or one that shrinks when some jobs are submitted again.
    total: Option<&'static str>,
    first: usize,
    /// Must be set too, where other tools use the same names and count differently.
    mark: Option<&'static str>,
}

const GITLAB: System = System {
    index: "CI_NODE_INDEX",
    total: Some("CI_NODE_TOTAL"),
    first: 1,
    mark: Some("GITLAB_CI"),
};

const SYSTEMS: [System; 6] = [
    GITLAB,
    System {
        index: "BUILDKITE_PARALLEL_JOB",
        total: Some("BUILDKITE_PARALLEL_JOB_COUNT"),
        first: 0,
        mark: None,
    },
    System {
        index: "CIRCLE_NODE_INDEX",
        total: Some("CIRCLE_NODE_TOTAL"),
        first: 0,
        mark: None,
    },
    System {
        index: "TEST_SHARD_INDEX",
        total: Some("TEST_TOTAL_SHARDS"),
        first: 0,
        mark: None,
    },
    System {
        index: "SLURM_ARRAY_TASK_ID",
        total: None,
        first: 0,
        mark: None,
    },
    System {
        index: "JOB_COMPLETION_INDEX",
        total: None,
        first: 0,
        mark: None,
    },
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CiJob {
    /// Counted from 0.
    pub part: usize,
    /// The variable that gave it.
    pub index: &'static str,
    /// The number of jobs, and the variable that gave it.
    pub total: Option<(usize, &'static str)>,
}

type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl CiJob {
    pub fn read(variables: Variables) -> Result<Self> {
        let get = |name: &str| {
            variables(name)
                .map(|value| value.trim().to_owned())
                .filter(|value| !value.is_empty())
        };
        let is_here = |system: &&System| {
            get(system.index).is_some() && system.mark.is_none_or(|mark| get(mark).is_some())
        };
        let jobs: Vec<Self> = SYSTEMS
            .iter()
            .filter(is_here)
            .map(|system| system.job(&get))
            .collect::<Result<_>>()?;
        // A job that is alone in its system may well start an array in another.
        let mut parallel = jobs.iter().filter(|job| !matches!(job.total, Some((1, _))));
        match (parallel.next().or(jobs.first()), parallel.next()) {
            (Some(one), Some(other)) => Err(refusal(
                format!("both {} and {} are set", one.index, other.index),
                "unset one of them, or give the part's number",
            )),
            (Some(job), None) => Ok(*job),
            (None, _) => without_index(&get),
        }
    }

    /// The part to run, in a plan of so many parts.
    pub fn among(self, parts: usize) -> Result<usize> {
        match self.total {
            Some((total, name)) if total != parts => Err(refusal(
                format!("{name} is {total}, but the plan's parts number {parts}"),
                format!("set the number of parallel jobs to {parts}, or plan with --parts {total}"),
            )),
            None if self.part >= parts => Err(refusal(
                format!(
                    "{} is {}, but the plan's last part is part{}",
                    self.index,
                    self.part,
                    parts - 1
                ),
                format!("number the jobs from 0 to {}", parts - 1),
            )),
            _ => Ok(self.part),
        }
    }
}

impl System {
    fn job(&self, get: Variables) -> Result<CiJob> {
        let number = |name: &str| {
            let help = format!("pass on the CI system's {name} unchanged");
            let value = get(name).ok_or_else(|| {
                refusal(format!("{} is set, but {name} is not", self.index), &help)
            })?;
            value.parse::<usize>().map_err(|_| {
                refusal(
                    format!("{name} is {value:?}, which is no whole number"),
                    &help,
                )
            })
        };
        let index = number(self.index)?;
        let total = self
            .total
            .map(|name| number(name).map(|total| (total, name)))
            .transpose()?;
        match (index.checked_sub(self.first), total) {
            (Some(part), _) if total.is_none_or(|(total, _)| part < total) => Ok(CiJob {
                part,
                index: self.index,
                total,
            }),
            _ => Err(refusal(
                format!("{} is {index}, which is none of the jobs", self.index),
                format!(
                    "it counts from {}, for as many jobs as {} says",
                    self.first,
                    self.total.unwrap_or_default()
                ),
            )),
        }
    }
}

fn without_index(get: Variables) -> Result<CiJob> {
    // GitLab gives a job without `parallel` a total and no index.
    if get("GITLAB_CI").is_some() && get("CI_NODE_TOTAL").as_deref() == Some("1") {
        return Ok(CiJob {
            part: 0,
            index: GITLAB.index,
            total: Some((1, "CI_NODE_TOTAL")),
        });
    }
    Err(if get(GITLAB.index).is_some() {
        refusal(
            "CI_NODE_INDEX is set without GITLAB_CI, so it may count from 0 or from 1",
            "pass on GITLAB_CI too, or give the part's number",
        )
    } else if get("GITHUB_ACTIONS").is_some() {
        refusal(
            "GitHub Actions has no variable for a job's index",
            "pass it from the matrix: --part ${{ matrix.part }}",
        )
    } else {
        let names = SYSTEMS.map(|system| system.index).join(", ");
        refusal(
            "no CI system says which job this is",
            format!("give the part's number, or pass on one of {names}"),
        )
    })
}

fn refusal(cause: impl AsRef<str>, help: impl Into<String>) -> Error {
    Diagnostic::new(format!("--part auto: {}", cause.as_ref()))
        .help(help)
        .into()
}
