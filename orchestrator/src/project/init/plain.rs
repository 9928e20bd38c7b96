//! Drafts the file of a project without lists: one suite, and one stage that runs all its tests.

use super::draft::Draft;
use super::inspection::Inspection;
use super::yaml::{self, TestIds};

const STAGES: &str = "
stages:
  default:
    parts: 4 # balanced by the times in ci/durations.json, which --store-durations writes
    # gpus: 1 # gives each part a GPU of its own
";

pub fn draft_for_pytest(inspection: &Inspection) -> Draft {
    let python = yaml::python_line(&inspection.python);
    let needs = yaml::needs_section(&inspection.mask_setters, TestIds::PerFunction);
    let suite = format!("  pytest:\n    runner: pytest\n{python}{needs}");
    draft_with_suite("a pytest project", &suite)
}

pub fn draft_for_cargo() -> Draft {
    let suite = "  cargo:\n    runner: nextest # needs cargo-nextest\n";
    draft_with_suite("a Cargo project", suite)
}

fn draft_with_suite(layout_name: &'static str, suite: &str) -> Draft {
    Draft {
        layout_name,
        text: format!("\nsuites:\n{suite}{STAGES}"),
        next_commands: vec!["ci-run check".into(), "ci-run --store-durations".into()],
    }
}
