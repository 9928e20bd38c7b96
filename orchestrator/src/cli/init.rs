//! `ci-run init`

use crate::error::{Diagnostic, OrMachine, Result, exit};
use crate::host::files::{create_file, shown};
use crate::host::streams::print;
use crate::project::config::Config;
use crate::project::disk::layout;
use crate::project::disk::project::nearest_project_file;
use crate::project::init::{Draft, draft};
use crate::results::report::text::counted;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run init
  ci-run init --print | diff ci-run.yml -")]
pub struct Args {
    /// Print the project file, and write nothing
    #[arg(long)]
    print: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let start = std::env::current_dir().or_machine(|| "find the working directory")?;
    if !args.print
        && let Some((_, file)) = nearest_project_file(&start)?
    {
        let error = Diagnostic::new(format!(
            "{} exists, and is left as it is",
            shown(&file, &start)
        ));
        return Err(error
            .help("`ci-run init --print` shows what would be written")
            .into());
    }
    let (root, seen) = layout::look(&start)?;
    let Draft { kind, text, next } = draft(&seen);
    if args.print {
        return print(&text).map(|()| exit::GREEN);
    }
    let (file, config) = (root.join("ci-run.yml"), Config::parse("ci-run.yml", &text)?);
    create_file(&file, &text)?;
    let (suites, stages) = (
        counted(config.suites.len(), "suite"),
        counted(config.stages.len(), "stage"),
    );
    let next: String = next
        .iter()
        .map(|command| format!("  {command}\n"))
        .collect();
    print(&format!(
        "Wrote {} for {kind}: {suites}, {stages}.\nNext:\n{next}",
        shown(&file, &start)
    ))?;
    Ok(exit::GREEN)
}
