//! Reads from the environment which of a CI system's parallel jobs this is, for `--part auto`.

use crate::error::{Diagnostic, Error, Result};

/// The environment variables through which one CI system numbers its parallel jobs.
struct CiSystem {
    index_variable: &'static str,
    /// `None` if the system gives no total, or a total that shrinks when some jobs are resubmitted.
    total_variable: Option<&'static str>,
    /// The index of the first job.
    first_index: usize,
    /// A variable that must be set too, because other tools use the same names and count
    /// differently.
    marker_variable: Option<&'static str>,
}

const GITLAB_MARKER: &str = "GITLAB_CI";
const GITLAB_INDEX: &str = "CI_NODE_INDEX";
const GITLAB_TOTAL: &str = "CI_NODE_TOTAL";

const CI_SYSTEMS: [CiSystem; 6] = [
    CiSystem {
        index_variable: GITLAB_INDEX,
        total_variable: Some(GITLAB_TOTAL),
        first_index: 1,
        marker_variable: Some(GITLAB_MARKER),
    },
    CiSystem {
        index_variable: "BUILDKITE_PARALLEL_JOB",
        total_variable: Some("BUILDKITE_PARALLEL_JOB_COUNT"),
        first_index: 0,
        marker_variable: None,
    },
    CiSystem {
        index_variable: "CIRCLE_NODE_INDEX",
        total_variable: Some("CIRCLE_NODE_TOTAL"),
        first_index: 0,
        marker_variable: None,
    },
    // Bazel's test sharding.
    CiSystem {
        index_variable: "TEST_SHARD_INDEX",
        total_variable: Some("TEST_TOTAL_SHARDS"),
        first_index: 0,
        marker_variable: None,
    },
    CiSystem {
        index_variable: "SLURM_ARRAY_TASK_ID",
        total_variable: None,
        first_index: 0,
        marker_variable: None,
    },
    // An indexed job of Kubernetes.
    CiSystem {
        index_variable: "JOB_COMPLETION_INDEX",
        total_variable: None,
        first_index: 0,
        marker_variable: None,
    },
];

/// This process's position among a CI system's parallel jobs.
#[derive(Clone, Copy)]
pub struct CiJob {
    /// The job's index, counted from 0.
    pub part: usize,
    /// The variable that gave the index, for messages.
    index_variable: &'static str,
    pub total: Option<JobTotal>,
}

/// The number of parallel jobs.
#[derive(Clone, Copy)]
pub struct JobTotal {
    pub count: usize,
    /// The variable that gave the count, for messages.
    pub variable: &'static str,
}

impl CiJob {
    pub fn from_env() -> Result<Self> {
        let mut jobs = Vec::new();
        for system in &CI_SYSTEMS {
            if system.is_present() {
                jobs.push(system.read_job()?);
            }
        }
        // A job that is alone in one system may well start an array of jobs in another.
        let parallel: Vec<_> = jobs.iter().filter(|job| !job.is_alone()).collect();
        match parallel[..] {
            [] => match jobs.first() {
                Some(job) => Ok(*job),
                None => job_without_index(),
            },
            [job] => Ok(*job),
            [first, second, ..] => Err(refusal(
                format!(
                    "both {} and {} are set",
                    first.index_variable, second.index_variable
                ),
                "unset one of them, or give the part's number",
            )),
        }
    }

    fn is_alone(&self) -> bool {
        self.total.is_some_and(|total| total.count == 1)
    }

    /// The part to run. Fails unless the jobs fit a plan with this many parts.
    pub fn part_in(self, part_count: usize) -> Result<usize> {
        if let Some(JobTotal { count, variable }) = self.total {
            if count != part_count {
                return Err(refusal(
                    format!("{variable} is {count}, but the plan's parts number {part_count}"),
                    format!(
                        "set the number of parallel jobs to {part_count}, \
                         or plan with --parts {count}"
                    ),
                ));
            }
        } else if self.part >= part_count {
            let last = part_count - 1;
            return Err(refusal(
                format!(
                    "{} is {}, but the plan's last part is part{last}",
                    self.index_variable, self.part
                ),
                format!("number the jobs from 0 to {last}"),
            ));
        }
        Ok(self.part)
    }
}

impl CiSystem {
    fn is_present(&self) -> bool {
        is_set(self.index_variable) && self.marker_variable.is_none_or(is_set)
    }

    fn read_job(&self) -> Result<CiJob> {
        let index = self.read_number(self.index_variable)?;
        let total = match self.total_variable {
            Some(variable) => Some(JobTotal {
                count: self.read_number(variable)?,
                variable,
            }),
            None => None,
        };
        if let Some(part) = index.checked_sub(self.first_index)
            && total.is_none_or(|total| part < total.count)
        {
            return Ok(CiJob {
                part,
                index_variable: self.index_variable,
                total,
            });
        }
        Err(refusal(
            format!(
                "{} is {index}, which is none of the jobs",
                self.index_variable
            ),
            format!(
                "it counts from {}, for as many jobs as {} says",
                self.first_index,
                self.total_variable.unwrap_or_default()
            ),
        ))
    }

    fn read_number(&self, variable: &str) -> Result<usize> {
        let help = format!("pass on the CI system's {variable} unchanged");
        let Some(value) = read_variable(variable) else {
            let cause = format!("{} is set, but {variable} is not", self.index_variable);
            return Err(refusal(cause, help));
        };
        value.parse().map_err(|_| {
            let cause = format!("{variable} is {value:?}, which is no whole number");
            refusal(cause, help)
        })
    }
}

/// Handles an environment in which no system's index variable applies.
fn job_without_index() -> Result<CiJob> {
    // GitLab gives a job without `parallel` a total and no index.
    if is_set(GITLAB_MARKER) && read_variable(GITLAB_TOTAL).as_deref() == Some("1") {
        return Ok(CiJob {
            part: 0,
            index_variable: GITLAB_INDEX,
            total: Some(JobTotal {
                count: 1,
                variable: GITLAB_TOTAL,
            }),
        });
    }
    if is_set(GITLAB_INDEX) {
        return Err(refusal(
            "CI_NODE_INDEX is set without GITLAB_CI, so it may count from 0 or from 1",
            "pass on GITLAB_CI too, or give the part's number",
        ));
    }
    if is_set("GITHUB_ACTIONS") {
        return Err(refusal(
            "GitHub Actions has no variable for a job's index",
            "pass it from the matrix: --part ${{ matrix.part }}",
        ));
    }
    let variables = CI_SYSTEMS.map(|system| system.index_variable).join(", ");
    Err(refusal(
        "no CI system says which job this is",
        format!("give the part's number, or pass on one of {variables}"),
    ))
}

/// The variable's value without surrounding white space. A blank variable counts as unset.
fn read_variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    let value = value.to_string_lossy().trim().to_owned();
    if value.is_empty() { None } else { Some(value) }
}

fn is_set(name: &str) -> bool {
    read_variable(name).is_some()
}

fn refusal(cause: impl AsRef<str>, help: impl Into<String>) -> Error {
    Diagnostic::new(format!("--part auto: {}", cause.as_ref()))
        .help(help)
        .into()
}
