//! Selects each stage's tests as a run would, and reports wrong entries and failed imports.

use std::collections::HashSet;

use super::group::GroupCatalogs;
use crate::plan::check::finding::{CORRECT_OR_REMOVE, Code, Finding};
use crate::plan::check::input::{CheckInput, EntryKey, StageWithEntries};
use crate::plan::select::catalog::{Catalog, UncollectedPath};
use crate::plan::select::explain::Suggestions;
use crate::plan::select::resolve::Problem;
use crate::plan::select::selection::Selection;
use crate::project::lists::entry::Entry;
use crate::project::lists::waivers::StageWaivers;

/// The result of resolving all entries.
pub struct CheckedEntries<'a> {
    pub findings: Vec<Finding>,
    /// The ids of the tests that some stage or entry selects.
    pub selected_ids: HashSet<&'a str>,
}

pub fn check<'a>(input: &'a CheckInput, groups: &'a [GroupCatalogs]) -> CheckedEntries<'a> {
    let mut checker = EntryChecker {
        input,
        findings: Vec::new(),
        selected_ids: HashSet::new(),
        reported_entries: HashSet::new(),
    };
    for group in groups {
        for stage in &group.collected.stages {
            checker.check_stage(group, stage);
        }
    }
    for entry in &input.unselected_entries {
        checker.check_entry_in_no_stage(groups, entry);
    }
    CheckedEntries {
        findings: checker.findings,
        selected_ids: checker.selected_ids,
    }
}

struct EntryChecker<'a> {
    input: &'a CheckInput<'a>,
    findings: Vec<Finding>,
    selected_ids: HashSet<&'a str>,
    /// Many stages share an entry, and finding suggestions for it is slow, so that is done once.
    reported_entries: HashSet<EntryKey<'a>>,
}

impl<'a> EntryChecker<'a> {
    fn check_stage(&mut self, group: &'a GroupCatalogs, stage: &'a StageWithEntries) {
        let catalog = group.catalog_for(stage);
        let selection = self.select(catalog, stage.entries.as_deref());
        let waivers = self.input.waivers.for_stage(&stage.definition);
        self.report_import_errors(&selection, &waivers);

        let selects_nothing = selection.tests.is_empty() && selection.incomplete_entries.is_empty();
        if stage.takes_all_tests() && selects_nothing {
            self.findings.push(Finding::new(
                Code::EmptySelector,
                &stage.location,
                format!("stage {} selects no test", stage.name()),
                "its suites collected nothing: look at their `root` and `args`",
            ));
        }
    }

    /// No stage says which arguments to collect such an entry with. The entry is therefore checked
    /// against the group in which it resolves best, and is wrong only if it is wrong in all.
    fn check_entry_in_no_stage(&mut self, groups: &'a [GroupCatalogs], entry: &'a Entry) {
        let catalogs = groups.iter().map(|group| &group.listed);
        let best_catalog = catalogs.min_by_key(|catalog| {
            let resolution = catalog.resolve(entry);
            let is_wrong = resolution.problem.is_some();
            let needs_uncollected_file = !resolution.uncollected.is_empty();
            (is_wrong, needs_uncollected_file)
        });
        let Some(catalog) = best_catalog else {
            return;
        };
        let selection = self.select(catalog, Some(std::slice::from_ref(entry)));
        if !selection.incomplete_entries.is_empty() {
            let unscoped_waivers = self.input.waivers.for_scopes(&[]);
            self.report_import_errors(&selection, &unscoped_waivers);
        }
    }

    /// Reports the wrong entries, and records which tests the others select.
    fn select(&mut self, catalog: &'a Catalog, entries: Option<&'a [Entry]>) -> Selection<'a> {
        let selection = Selection::best_effort(catalog, entries, |entry, problem| {
            self.report_wrong_entry(catalog, entry, &problem);
        });
        let ids = selection.tests.iter().map(|test| test.id.as_str());
        self.selected_ids.extend(ids);
        selection
    }

    fn report_wrong_entry(&mut self, catalog: &Catalog, entry: &'a Entry, problem: &Problem) {
        let is_first_report = self.reported_entries.insert(EntryKey::of(entry));
        if !is_first_report {
            return;
        }
        let code = match problem {
            Problem::Syntax(_) => Code::BadSyntax,
            Problem::Empty(_) | Problem::Deselected(_) => Code::EmptySelector,
            Problem::NoSuite | Problem::Unknown(_) | Problem::NotExact(_) => Code::UnknownTest,
        };
        let earlier_errors = self.reported_entries.len() - 1;
        let suggestions = Suggestions::after(earlier_errors);
        let error = catalog.explain(entry, problem, suggestions);
        let finding = Finding::from_diagnostic(code, error, &entry.location, CORRECT_OR_REMOVE);
        self.findings.push(finding);
    }

    /// Reports the needed files that failed to import, unless a `SKIP` waiver covers them.
    fn report_import_errors(&mut self, selection: &Selection, waivers: &StageWaivers) {
        for incomplete_entry in &selection.incomplete_entries {
            for needed in &incomplete_entry.uncollected {
                let file = needed.uncollected;
                if file.skipped
                    || incomplete_entry
                        .skip_waiver(&needed.name, waivers)
                        .is_some()
                {
                    continue;
                }
                let line = line_in_traceback(file).unwrap_or(1);
                self.findings.push(Finding::new(
                    Code::ImportError,
                    &self.input.location_in_suite(needed.suite, &file.path, line),
                    needed.import_error(),
                    "repair it, or waive it with SKIP; `ci-run plan` shows the traceback",
                ));
            }
        }
    }
}

/// Returns the line at which the file failed, from a traceback in pytest's or Python's format.
fn line_in_traceback(file: &UncollectedPath) -> Option<u32> {
    let pytest_marker = format!("{}:", file.path);
    let python_marker = format!("{}\", line ", file.path);
    number_after(&file.output, &pytest_marker)
        .or_else(|| number_after(&file.output, &python_marker))
}

fn number_after(text: &str, marker: &str) -> Option<u32> {
    let (_, rest) = text.split_once(marker)?;
    let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok()
}
