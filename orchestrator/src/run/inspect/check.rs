//! Reads the project, collects its tests if asked to, and gathers the findings of `ci-run check`.

use std::collections::{BTreeMap, BTreeSet};

use super::collect::collect_for_check;
use super::read_sources::read_sources;
use super::stages::{all_stages, with_entries};
use crate::error::{Error, Location, Result};
use crate::host::clock::today_in_utc;
use crate::host::files::display_relative;
use crate::plan::check::collected::{self, KnownTests};
use crate::plan::check::finding::{Code, Finding};
use crate::plan::check::input::{
    CheckInput, SuiteLocation, entries_in_no_stage, group_by_collection,
};
use crate::plan::check::report::{CheckReport, Strictness};
use crate::plan::check::source_text::paths::{needed_paths, waived_paths};
use crate::plan::check::{lists, source_text};
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::disk::baselines::read_metrics;
use crate::project::disk::globs::expand_glob;
use crate::project::metrics::Cases;
use crate::results::store::use_snapshot_if_available;
use crate::runners::registry::runner_of;

/// The options of `check`.
pub struct CheckRequest {
    /// Check only this stage. `None` checks the whole project.
    pub stage: Option<String>,
    pub discovery: Discovery,
    pub strictness: Strictness,
}

/// The way in which `check` learns which tests exist.
#[derive(Clone, Copy)]
pub enum Discovery {
    /// Read only the text of the test files, as `--static` does.
    ReadText,
    /// Run the suites' `setup`, and let their runners collect.
    Collect,
}

/// The cases in each baseline file, by the file's path as messages show it.
type Baselines = BTreeMap<String, Cases>;

pub fn check_project(project: &Project, request: &CheckRequest) -> Result<CheckReport> {
    let mut checker = ProjectChecker {
        project,
        findings: Vec::new(),
    };
    checker.check(request)?;
    Ok(CheckReport::new(checker.findings, request.strictness))
}

struct ProjectChecker<'p> {
    project: &'p Project,
    findings: Vec<Finding>,
}

impl ProjectChecker<'_> {
    fn check(&mut self, request: &CheckRequest) -> Result<()> {
        let project = self.project;
        let stages = match &request.stage {
            Some(name) => vec![project.stage(Some(name))?],
            None => all_stages(project)?,
        };
        let waivers = self.unless_malformed(project.waivers())?;
        let waivers = waivers.unwrap_or_default();
        self.check_durations_files(&stages)?;
        use_snapshot_if_available(project);
        let baselines = self.read_baselines(&stages)?;
        // If the lists could be read only in part, every further finding would be in doubt.
        let Some(lists) = self.unless_malformed(project.lists())? else {
            return Ok(());
        };

        let mut input = CheckInput {
            config: &project.config,
            lists: &lists,
            waivers: &waivers,
            stages: with_entries(project, stages, &lists),
            unselected_entries: Vec::new(),
            is_whole_project: request.stage.is_none(),
            suites: suite_locations(project),
        };
        for stage in &mut input.stages {
            // A malformed file has its finding already.
            let recorded = project.durations(&stage.definition).unwrap_or_default();
            stage.durations = recorded.with_estimates(stage.entries.as_deref());
        }
        if input.is_whole_project {
            input.unselected_entries = entries_in_no_stage(&lists, &input.stages);
        }

        self.findings.extend(lists::check(&input, today_in_utc()));
        match request.discovery {
            Discovery::ReadText => self.check_source_text(&input),
            Discovery::Collect => self.check_collected_tests(&input, &baselines)?,
        }
        // Paths are checked last, because collecting runs `setup`, which may create some of them.
        self.check_mistyped_paths();
        if input.is_whole_project {
            self.check_unmatched_paths();
        }
        Ok(())
    }

    /// Turns the errors of a malformed file into findings, and returns `None` for such a file.
    fn unless_malformed<T>(&mut self, read_result: Result<T>) -> Result<Option<T>> {
        let errors = match read_result {
            Ok(content) => return Ok(Some(content)),
            Err(Error::Input(errors)) => errors,
            Err(error) => return Err(error),
        };
        let location = self.default_location();
        let help = "correct the file";
        for error in errors {
            let finding = Finding::from_diagnostic(Code::BadSyntax, error, &location, help);
            self.findings.push(finding);
        }
        Ok(None)
    }

    /// Reads each durations file once, only to find its syntax errors.
    fn check_durations_files(&mut self, stages: &[Stage]) -> Result<()> {
        let stage_by_file: BTreeMap<_, _> = stages
            .iter()
            .map(|stage| (self.project.durations_file(stage), stage))
            .collect();
        for stage in stage_by_file.values() {
            self.unless_malformed(self.project.durations(stage))?;
        }
        Ok(())
    }

    fn read_baselines(&mut self, stages: &[Stage]) -> Result<Baselines> {
        let files: BTreeSet<_> = stages
            .iter()
            .flat_map(|stage| self.project.baseline_files(stage))
            .collect();
        let mut baselines = Baselines::new();
        for file in files {
            let cases = self.unless_malformed(read_metrics(&file))?;
            baselines.insert(
                display_relative(&file, &self.project.root),
                cases.unwrap_or_default(),
            );
        }
        Ok(baselines)
    }

    fn check_source_text(&mut self, input: &CheckInput) {
        let project = self.project;
        let find_test_files = |suite_name: &str, folder: Option<&str>| {
            let runner = runner_of(&project.config.suites[suite_name]);
            runner.find_test_files(project, suite_name, folder)
        };
        let paths = needed_paths(input, find_test_files, |suite, glob| {
            expand_glob(&project.path_in_suite(suite, "."), glob)
        });
        let sources = read_sources(project, paths);
        self.findings.extend(source_text::check(input, &sources));
    }

    fn check_collected_tests(&mut self, input: &CheckInput, baselines: &Baselines) -> Result<()> {
        let project = self.project;
        let mut groups = Vec::new();
        for stages in group_by_collection(input.config, &input.stages) {
            let stage_names: Vec<_> = stages.iter().map(|stage| stage.name()).collect();
            tracing::debug!(stages = ?stage_names, "collecting to check the lists");
            groups.push(collect_for_check(project, input, stages)?);
        }

        let mut sources = read_sources(project, collected::python_files(&groups));
        let collected_names = collected::function_and_class_names(&groups);
        let never_run = source_text::tests_that_never_run(input, &sources, &collected_names);
        self.findings.extend(never_run);

        if !input.is_whole_project {
            // One stage may not collect a waived file, so its waiver is checked against the text.
            let mut unread_paths = waived_paths(input, |suite, glob| {
                expand_glob(&project.path_in_suite(suite, "."), glob)
            });
            unread_paths.retain(|path| !sources.contains_key(path));
            sources.extend(read_sources(project, unread_paths));
        }
        self.findings
            .extend(collected::check(input, &groups, &sources));

        if input.is_whole_project {
            let known_tests = KnownTests::new(input.config, &groups);
            let locate = |section: &str, key: &str| project.location_of_key(section, key);
            self.findings
                .extend(known_tests.unmatched_patterns(input.config, locate));
            self.findings.extend(known_tests.stale_baselines(baselines));
        }
        Ok(())
    }

    fn check_mistyped_paths(&mut self) {
        let location = self.default_location();
        let errors = [
            self.project.mistyped_baselines(),
            self.project.mistyped_durations(),
        ];
        for error in errors.into_iter().flatten() {
            let finding = Finding::from_diagnostic(Code::NearMiss, error, &location, "");
            self.findings.push(finding);
        }
    }

    fn check_unmatched_paths(&mut self) {
        let location = self.default_location();
        for error in self.project.unmatched_paths() {
            let finding = Finding::from_diagnostic(Code::UnmatchedPath, error, &location, "");
            self.findings.push(finding);
        }
    }

    /// An error without a location is shown at the project file's `version` line.
    fn default_location(&self) -> Location {
        self.project.location_of_key("version", "version")
    }
}

fn suite_locations(project: &Project) -> BTreeMap<String, SuiteLocation> {
    let mut locations = BTreeMap::new();
    for suite_name in project.config.suites.keys() {
        let mut root = display_relative(&project.path_in_suite(suite_name, "."), &project.root);
        if !root.is_empty() {
            root.push('/');
        }
        let definition = project.location_of_key("suites", suite_name);
        locations.insert(suite_name.clone(), SuiteLocation { definition, root });
    }
    locations
}
