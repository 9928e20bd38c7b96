//! `ci-run check`: reports mistakes in the lists, waivers and stages.

use crate::error::{Result, exit};
use crate::host::streams::{print, print_json};
use crate::plan::check::finding::Severity;
use crate::plan::check::report::Strictness;
use crate::project::Project;
use crate::run::inspect::check::{CheckRequest, Discovery, check_project};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run check --strict
  ci-run check --static")]
pub struct Args {
    /// Read the test files' text only: no setup, no import, no build
    #[arg(long = "static")]
    is_static: bool,
    /// Treat warnings as errors
    #[arg(long)]
    strict: bool,
    /// Check only this stage's entries and waivers
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    fn request(&self) -> CheckRequest {
        let discovery = if self.is_static {
            Discovery::ReadText
        } else {
            Discovery::Collect
        };
        let strictness = if self.strict {
            Strictness::WarningsAreErrors
        } else {
            Strictness::Normal
        };
        CheckRequest {
            stage: self.stage.clone(),
            discovery,
            strictness,
        }
    }
}

pub fn run(args: Args) -> Result<u8> {
    let report = check_project(&Project::find()?, &args.request())?;
    let error_count = report.count(Severity::Error);
    if args.json {
        print_json(&report.to_json())?;
    } else {
        print(&report.to_text())?;
    }
    if error_count == 0 {
        Ok(exit::GREEN)
    } else {
        Ok(exit::RED)
    }
}
