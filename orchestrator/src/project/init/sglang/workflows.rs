//! Finds out from SGLang's GitHub workflows where each suite runs, and with which time limit.
//!
//! The files only refine a draft, so one that cannot be understood is passed over.

use std::time::Duration;

use crate::project::init::inspection::SglangCheckout;
use crate::project::syntax::source::Source;
use crate::project::syntax::yaml::{self, Node};

pub const WORKFLOWS_FOLDER: &str = ".github/workflows";
/// Maps each `runner_config` of a registration, such as `1-gpu-small`, to a runner's label.
pub const RUNNER_CONFIGS: &str = "scripts/ci/runner_configs.yml";

/// The inputs in which a reusable workflow receives the name of its suite.
const SUITE_INPUTS: [&str; 3] = ["self_name", "suite", "test_suite"];

/// All that SGLang's CI says about its suites.
pub struct Workflows {
    runner_configs: Vec<RunnerConfig>,
    runs: Vec<SuiteRun>,
}

struct RunnerConfig {
    name: String,
    label: String,
}

/// One place where a workflow runs a suite.
struct SuiteRun {
    suite: String,
    /// The value of `--hw`, if the workflow shows it.
    backend: Option<String>,
    /// The texts that choose the job's runner, with spaces between them.
    runner: String,
    timeout_per_file: Option<Duration>,
}

impl Workflows {
    pub fn read(checkout: &SglangCheckout) -> Self {
        let mut runs = Vec::new();
        for workflow in checkout.workflows.iter().filter_map(|text| parse(text)) {
            let jobs = workflow.get("jobs").and_then(Node::map).unwrap_or_default();
            for job in jobs {
                runs.extend(run_through_reusable_workflow(&job.node));
                runs.extend(runs_in_steps(&job.node));
            }
        }
        Self {
            runner_configs: read_runner_configs(&checkout.runner_configs).unwrap_or_default(),
            runs,
        }
    }

    /// The labels of the runners that run the suite, the most reliable first.
    pub fn runner_labels(&self, backend: &str, suite: &str) -> Vec<&str> {
        let mut labels = Vec::new();
        // Other backends use the same words, such as `1-gpu-small`, for other machines.
        if backend == "cuda" {
            let configs = self.runner_configs.iter();
            let named_in_suite = configs.filter(|config| suite.ends_with(&config.name));
            labels.extend(named_in_suite.map(|config| config.label.as_str()));
        }
        for run in self.runs_of(backend, suite) {
            let config = self
                .runner_configs
                .iter()
                .find(|config| config.name == run.runner);
            labels.push(config.map_or(&run.runner, |config| &config.label));
        }
        labels
    }

    /// The longest `--timeout-per-file` that any workflow gives the suite.
    pub fn timeout_per_file(&self, backend: &str, suite: &str) -> Option<Duration> {
        let runs = self.runs_of(backend, suite).into_iter();
        runs.filter_map(|run| run.timeout_per_file).max()
    }

    fn runs_of(&self, backend: &str, suite: &str) -> Vec<&SuiteRun> {
        let runs = self.runs.iter().filter(|run| run.suite == suite);
        runs.filter(|run| run.backend.as_ref().is_none_or(|named| named == backend))
            .collect()
    }
}

fn parse(text: &str) -> Option<Node> {
    yaml::parse(&Source::new("", text), &mut Vec::new()).ok()
}

fn read_runner_configs(text: &str) -> Option<Vec<RunnerConfig>> {
    let root = parse(text)?;
    let mut configs = Vec::new();
    for pair in root.get("runner_configs")?.map()? {
        if let Some(label) = text_at(&pair.node, "runs_on") {
            configs.push(RunnerConfig {
                name: pair.key.to_string(),
                label: label.to_owned(),
            });
        }
    }
    Some(configs)
}

fn run_through_reusable_workflow(job: &Node) -> Option<SuiteRun> {
    let inputs = job.get("with")?;
    let suite = SUITE_INPUTS.iter().find_map(|key| text_at(inputs, key))?;
    let runner_config = text_at(inputs, "runner_config");
    let runner = runner_config.or(text_at(inputs, "runner"));
    Some(SuiteRun {
        suite: suite.to_owned(),
        // The table of runners has only CUDA machines.
        backend: runner_config.map(|_| "cuda".to_owned()),
        runner: runner.unwrap_or_default().to_owned(),
        timeout_per_file: text_at(inputs, "timeout_per_file").and_then(parse_seconds),
    })
}

/// Finds the commands such as `run_suite.py --hw amd --suite NAME`.
fn runs_in_steps(job: &Node) -> Vec<SuiteRun> {
    let steps = job.get("steps").and_then(Node::list).unwrap_or_default();
    let mut runs = Vec::new();
    for script in steps.iter().filter_map(|step| text_at(step, "run")) {
        for command in script.replace("\\\n", " ").lines() {
            let Some(suite) = flag_value(command, "--suite") else {
                continue;
            };
            runs.push(SuiteRun {
                suite: suite.to_owned(),
                backend: flag_value(command, "--hw").map(str::to_owned),
                runner: runner_of(job),
                timeout_per_file: flag_value(command, "--timeout-per-file").and_then(parse_seconds),
            });
        }
    }
    runs
}

/// The job's `runs-on`, and the values of `matrix.runner`, to which that often refers.
fn runner_of(job: &Node) -> String {
    let matrix = job
        .get("strategy")
        .and_then(|strategy| strategy.get("matrix"));
    let sources = [
        job.get("runs-on"),
        matrix.and_then(|matrix| matrix.get("runner")),
    ];
    let items = sources.into_iter().flatten().flat_map(Node::one_or_many);
    let texts: Vec<&str> = items.filter_map(Node::text).collect();
    texts.join(" ")
}

fn flag_value<'c>(command: &'c str, flag: &str) -> Option<&'c str> {
    let is_separator = |c: char| c.is_whitespace() || "=\"'".contains(c);
    let arguments = command
        .split(is_separator)
        .filter(|piece| !piece.is_empty());
    arguments.skip_while(|argument| *argument != flag).nth(1)
}

fn text_at<'n>(map: &'n Node, key: &str) -> Option<&'n str> {
    map.get(key)?.text()
}

fn parse_seconds(text: &str) -> Option<Duration> {
    text.parse().ok().map(Duration::from_secs)
}
