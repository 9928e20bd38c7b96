//! `ci-run init`: writes a first project file.

use crate::error::{Result, exit};
use crate::host::streams::print;
use crate::host::text::counted;
use crate::project::disk::init::{CreatedFile, create_project_file, preview_project_file};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run init
  ci-run init --print | diff ci-run.yml -")]
pub struct Args {
    /// Print the project file instead of writing it
    #[arg(long)]
    print: bool,
}

pub fn run(args: Args) -> Result<u8> {
    let output = if args.print {
        preview_project_file()?
    } else {
        summary(&create_project_file()?)
    };
    print(&output)?;
    Ok(exit::GREEN)
}

fn summary(created: &CreatedFile) -> String {
    let path = &created.path;
    let layout = created.draft.layout_name;
    let suites = counted(created.config.suites.len(), "suite");
    let stages = counted(created.config.stages.len(), "stage");
    let mut text = format!("Wrote {path} for {layout}: {suites}, {stages}.\nNext:\n");
    for command in &created.draft.next_commands {
        text += &format!("  {command}\n");
    }
    text
}
