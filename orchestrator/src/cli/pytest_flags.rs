//! pytest's flags on our command line. Each either works, or is refused with our flag's name.

use std::num::NonZeroUsize;
use std::str::FromStr;

use crate::error::{Diagnostic, Result};
use crate::plan::balance::MAX_PARTS;
use crate::project::Project;
use crate::project::config::RunnerKind;
use crate::project::config::stage::Stage;
use crate::project::syntax::selector::options::options_in;

/// The options of pytest and xdist that ci-run's workers override, with what to use instead.
const OVERRIDDEN: [(&str, &[&str]); 7] = [
    (
        "`ci-run --parts N` runs tests side by side",
        &["-n", "--numprocesses", "--maxprocesses", "--tx", "-d"],
    ),
    (
        "`ci-run --fail-fast` stops at the first red test",
        &["-x", "--exitfirst", "--maxfail"],
    ),
    (
        "`ci-run --failed latest` runs the tests that were red",
        &[
            "--lf",
            "--last-failed",
            "--lfnf",
            "--last-failed-no-failures",
        ],
    ),
    (
        "the plan sets the order; `ci-run --failed latest` runs the tests that were red",
        &["--ff", "--failed-first", "--nf", "--new-first"],
    ),
    (
        "use `ci-run --fail-fast`, and then `ci-run --failed latest`",
        &[
            "--sw",
            "--stepwise",
            "--sw-skip",
            "--stepwise-skip",
            "--sw-reset",
            "--stepwise-reset",
            "-f",
            "--looponfail",
        ],
    ),
    (
        "`ci-run --stream` shows output as it comes, and `ci-run -s` gives tests the terminal",
        &["-s", "--capture=no", "--capture=tee-sys"],
    ),
    (
        "`ci-run --pdb` opens the debugger where a test fails",
        &["--pdb", "--trace"],
    ),
];

/// Options that may follow `--`, but for which ci-run has something better.
const SUPERSEDED: [(&str, &[&str]); 6] = [
    (
        "`ci-run plan --json` lists the tests",
        &["--co", "--collect-only"],
    ),
    ("`ci-run --retries N` retries red tests", &["--reruns"]),
    ("`ci-run --repeat N` repeats each test", &["--count"]),
    (
        "`ci-run --parts N --part K` runs one share of the tests",
        &["--shard-id", "--num-shards", "--splits", "--group"],
    ),
    (
        "every run writes a junit.xml to its folder, which --out names",
        &["--junitxml", "--junit-xml"],
    ),
    ("`ci-run --stream` shows output as it comes", &["--capture"]),
];

/// The options for which a pipeline has another answer than a run.
const IN_PIPELINE: [(&str, &[&str]); 3] = [
    (
        "a stage's `parts` says how many tests run side by side, and --jobs how many stages",
        &["-n", "--numprocesses"],
    ),
    (
        "a pipeline stops at the first red test, unless --disable-fail-fast is given",
        &["-x", "--exitfirst", "--maxfail"],
    ),
    (
        "`ci-run pipeline --failed latest` runs the tests that were red",
        &["--lf", "--last-failed"],
    ),
];

/// What to use in place of an option of pytest's that the subcommand does not take.
pub fn advice_for(subcommand: &str, option: &str) -> Option<&'static str> {
    look_up(&IN_PIPELINE, option)
        .filter(|_| subcommand == "pipeline")
        .or_else(|| look_up(&OVERRIDDEN, option))
        .or_else(|| look_up(&SUPERSEDED, option))
}

fn look_up(table: &[(&'static str, &[&str])], option: &str) -> Option<&'static str> {
    let (advice, _) = table.iter().find(|(_, names)| names.contains(&option))?;
    Some(advice)
}

/// Fails if the arguments after `--` hold an option that the stage's pytest would ignore.
pub fn refuse_ignored_arguments(
    project: &Project,
    stage: &Stage,
    arguments: &[String],
) -> Result<()> {
    match first_overridden(arguments) {
        Some((option, advice)) if runs_pytest(project, stage)? => {
            let message = format!("pytest's `{option}` would have no effect after `--`");
            Err(Diagnostic::new(message).help(advice).into())
        }
        _ => Ok(()),
    }
}

/// The first option that workers override, with the advice for it.
fn first_overridden(arguments: &[String]) -> Option<(String, &'static str)> {
    for (index, argument) in arguments.iter().enumerate() {
        for option in options_in(argument) {
            let next_argument = arguments.get(index + 1).map(String::as_str);
            let value = option.value.or(next_argument).unwrap_or_default();
            let with_value = format!("{}={value}", option.name);
            // These ask for what a worker does anyway.
            if ["-n=0", "--numprocesses=0", "--maxfail=0"].contains(&with_value.as_str()) {
                continue;
            }
            for spelling in [option.name, with_value] {
                if let Some(advice) = look_up(&OVERRIDDEN, &spelling) {
                    return Some((spelling, advice));
                }
            }
        }
    }
    None
}

/// To other runners, such as a benchmark's client, the same letters mean something else.
fn runs_pytest(project: &Project, stage: &Stage) -> Result<bool> {
    let config = &project.config;
    let is_pytest = |suite: &str| config.suites[suite].runner == RunnerKind::Pytest;
    let Some(entries) = project.entries(stage)? else {
        return Ok(config.suites.keys().any(|suite| is_pytest(suite)));
    };
    let mut suites = entries
        .iter()
        .flat_map(|entry| config.suites_for(&entry.text));
    Ok(suites.any(is_pytest))
}

/// The value of xdist's `-n`.
#[derive(Clone, Copy, PartialEq)]
pub enum ProcessCount {
    Exactly(usize),
    OnePerCpu,
}

impl ProcessCount {
    pub fn part_count(self) -> usize {
        match self {
            // To xdist, 0 means that the one process which there is anyway runs the tests.
            Self::Exactly(count) => count.max(1),
            Self::OnePerCpu => {
                let cpus = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
                cpus.min(MAX_PARTS)
            }
        }
    }
}

impl FromStr for ProcessCount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if matches!(text, "auto" | "logical") {
            return Ok(Self::OnePerCpu);
        }
        match text.parse() {
            Ok(count) if count <= MAX_PARTS => Ok(Self::Exactly(count)),
            _ => Err(format!(
                "write `auto`, or a number up to {MAX_PARTS} as for --parts"
            )),
        }
    }
}

/// Parses the value of `--maxfail` into whether the run fails fast.
pub fn parse_maxfail(text: &str) -> Result<bool, &'static str> {
    match text {
        "0" => Ok(false),
        "1" => Ok(true),
        _ => Err("a run stops at its first red test, with --fail-fast, or not at all"),
    }
}

#[cfg(test)]
mod tests {
    use super::{advice_for, first_overridden};

    #[test]
    fn a_pipeline_is_not_sent_to_the_flags_of_a_run() {
        let advice = |subcommand| advice_for(subcommand, "--lf").unwrap();
        assert!(advice("pipeline").contains("`ci-run pipeline --failed latest`"));
        assert!(advice("repro").contains("`ci-run --failed latest`"));
    }

    #[test]
    fn overridden_options_are_found_in_every_spelling_and_not_in_values() {
        for (line, expected) in [
            ("-n2", Some("-n")),
            ("-v --numprocesses auto", Some("--numprocesses")),
            ("-vvx", Some("-x")),
            ("--maxfail=3", Some("--maxfail")),
            ("--capture no", Some("--capture=no")),
            ("-n 0 --maxfail=0 --capture=fd", None),
            ("-rxs -kx -pno:xdist -vv --dist loadfile x", None),
        ] {
            let arguments: Vec<_> = line.split(' ').map(String::from).collect();
            let found = first_overridden(&arguments).map(|(option, _)| option);
            assert_eq!(found.as_deref(), expected, "{line}");
        }
    }
}
