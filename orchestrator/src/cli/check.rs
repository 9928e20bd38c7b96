//! `ci-run check`

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::error::{Error, Result, exit};
use crate::host::files::shown;
use crate::host::streams::{print, print_json};
use crate::plan::check::finding::{Code, Finding, Severity, tidy};
use crate::plan::check::settings::KnownTests;
use crate::plan::check::subject::{Staged, Subject, SuitePlace, collecting_alike, unreached};
use crate::plan::check::{collected, lists, scripts, shadows, unimported};
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::disk::baselines::read_metrics;
use crate::project::lists::test_db::Lists;
use crate::project::metrics::Cases;
use crate::results::report::one_line;
use crate::results::report::text::counted;
use crate::run::prepare::survey::survey;
use crate::runners::registry::runner_of;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run check --strict
  ci-run check --static")]
pub struct Args {
    /// Read the test files' text only: no setup, no import, no build
    #[arg(long = "static")]
    unimported: bool,
    /// Make warnings errors
    #[arg(long)]
    strict: bool,
    /// Check only this stage's entries and waivers
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let mut findings = find(&Project::find()?, &args)?;
    tidy(&mut findings);
    let severity = |finding: &Finding| {
        if args.strict {
            Severity::Error
        } else {
            finding.code.describe().1
        }
    };
    let errors = findings
        .iter()
        .filter(|finding| severity(finding) == Severity::Error)
        .count();
    if args.json {
        let row = |finding @ Finding {
                       location,
                       code,
                       message,
                       help,
                   }: &Finding| {
            json!({"code": code.describe().0, "severity": severity(finding), "file": &*location.file,
                   "line": location.line.max(1), "message": message, "help": help})
        };
        print_json(&json!({"version": 1, "findings": Vec::from_iter(findings.iter().map(row))}))?;
    } else {
        let text: String = findings
            .iter()
            .map(|finding| render(finding, severity(finding)))
            .collect();
        print(&format!(
            "{text}{}, {}\n",
            counted(errors, "error"),
            counted(findings.len() - errors, "warning")
        ))?;
    }
    Ok(if errors == 0 { exit::GREEN } else { exit::RED })
}

fn find(project: &Project, args: &Args) -> Result<Vec<Finding>> {
    let names = args
        .stage
        .as_ref()
        .map_or_else(|| project.config.stages.keys().collect(), |name| vec![name]);
    let stages: Vec<_> = names
        .into_iter()
        .map(|name| project.stage(Some(name)))
        .collect::<Result<_>>()?;
    let mut findings = Vec::new();
    let waivers = readable(project, project.waivers(), &mut findings)?.unwrap_or_default();
    for stage in BTreeMap::from_iter(
        stages
            .iter()
            .map(|stage| (project.durations_file(stage), stage)),
    )
    .values()
    {
        readable(project, project.durations(stage), &mut findings)?;
    }
    let mut baselines = BTreeMap::new();
    for file in BTreeSet::from_iter(
        stages
            .iter()
            .flat_map(|stage| project.baseline_files(stage)),
    ) {
        let cases = readable(project, read_metrics(&file), &mut findings)?;
        baselines.insert(shown(&file, &project.root), cases.unwrap_or_default());
    }
    // Against lists that were only half read, every other finding would be in doubt.
    let Some(lists) = readable(project, project.lists(), &mut findings)? else {
        return Ok(findings);
    };
    let (stages, complete) = (staged(project, stages, &lists), args.stage.is_none());
    let place = |suite: &String| {
        let root = shown(&project.in_suite(suite, "."), &project.root);
        let root = if root.is_empty() { root } else { root + "/" };
        (
            suite.clone(),
            SuitePlace {
                location: project.location_of("suites", suite),
                root,
            },
        )
    };
    let subject = &Subject {
        config: &project.config,
        lists: &lists,
        waivers: &waivers,
        unreached: if complete {
            unreached(&lists, &stages)
        } else {
            Vec::new()
        },
        stages,
        complete,
        suites: project.config.suites.keys().map(place).collect(),
    };
    findings.extend(lists::check(
        subject,
        jiff::tz::Offset::UTC
            .to_datetime(jiff::Timestamp::now())
            .date(),
    ));
    findings.extend(if args.unimported {
        by_reading(project, subject)
    } else {
        by_collecting(project, subject, &baselines)?
    });
    // Collecting runs `setup`, which may make some of these paths.
    findings.extend(wrong_paths(project, complete));
    Ok(findings)
}

pub fn staged(project: &Project, stages: Vec<Stage>, lists: &Lists) -> Vec<Staged> {
    let located = stages
        .into_iter()
        .map(|stage| (project.location_of("stages", &stage.base), stage));
    located
        .map(|(location, stage)| Staged::new(stage, location, lists))
        .collect()
}

fn by_reading(project: &Project, subject: &Subject) -> Vec<Finding> {
    let sources = project.sources(unimported::paths(subject, |suite, folder| {
        runner_of(&project.config.suites[suite]).find_test_files(project, suite, folder)
    }));
    let mut findings = unimported::check(subject, &sources);
    findings.extend(shadows::check(&sources, &|_| false));
    findings.extend(scripts::entry_points(subject, &sources));
    findings
}

fn by_collecting(
    project: &Project,
    subject: &Subject,
    baselines: &BTreeMap<String, Cases>,
) -> Result<Vec<Finding>> {
    let groups = collecting_alike(subject.config, &subject.stages);
    let surveys: Vec<_> = groups
        .into_iter()
        .map(|stages| survey(project, subject, stages))
        .collect::<Result<_>>()?;
    let (sources, names) = (
        project.sources(collected::files(&surveys)),
        collected::names(&surveys),
    );
    let mut findings = shadows::check(&sources, &|name| names.contains(name));
    findings.extend(scripts::entry_points(subject, &sources));
    let mut waived = unimported::waived_paths(subject);
    waived.retain(|path| !subject.complete && !sources.contains_key(path));
    let sources = sources.into_iter().chain(project.sources(waived)).collect();
    findings.extend(collected::check(subject, &surveys, &sources));
    if subject.complete {
        let known = KnownTests::new(subject.config, &surveys);
        findings.extend(known.unmatched_patterns(subject.config, |section, key| {
            project.location_of(section, key)
        }));
        findings.extend(known.stale_baselines(baselines));
    }
    Ok(findings)
}

fn wrong_paths(project: &Project, complete: bool) -> Vec<Finding> {
    let place = project.location_of("version", "version");
    let mistyped = project
        .mistyped_baselines()
        .into_iter()
        .chain(project.mistyped_durations());
    let mut findings: Vec<_> = mistyped
        .map(|error| Code::NearMiss.of(error, &place, ""))
        .collect();
    if complete {
        findings.extend(
            project
                .unmatched_paths()
                .into_iter()
                .map(|error| Code::UnmatchedPath.of(error, &place, "")),
        );
    }
    findings
}

/// Turns what is wrong with a file into findings.
fn readable<T>(
    project: &Project,
    read: Result<T>,
    findings: &mut Vec<Finding>,
) -> Result<Option<T>> {
    let Err(Error::Input(errors)) = read else {
        return read.map(Some);
    };
    let place = project.location_of("version", "version");
    findings.extend(
        errors
            .into_iter()
            .map(|error| Code::BadSyntax.of(error, &place, "correct the file")),
    );
    Ok(None)
}

fn render(
    Finding {
        location,
        code,
        message,
        help,
    }: &Finding,
    severity: Severity,
) -> String {
    let word = if severity == Severity::Error {
        "error"
    } else {
        "warning"
    };
    let head = one_line(&format!(
        "{word}[{}] {}:{}: {message}",
        code.describe().0,
        location.file,
        location.line.max(1)
    ));
    let quoted = Some(location.text.trim())
        .filter(|text| !text.is_empty())
        .map(|text| format!("  | {}\n", one_line(text)));
    let help: Vec<_> = help.lines().map(one_line).collect();
    format!(
        "{head}\n{}  help: {}\n",
        quoted.unwrap_or_default(),
        help.join("\n      - ")
    )
}
