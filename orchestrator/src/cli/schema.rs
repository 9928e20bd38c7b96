//! `ci-run schema`: prints a JSON Schema, with which editors validate and complete files.

use crate::error::{Result, exit};
use crate::host::streams::print_json;
use crate::project::config::schema;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run schema > ci-run.schema.json
  ci-run schema lists > lists.schema.json")]
pub struct Args {
    /// The kind of file to describe
    #[arg(id = "of", value_name = "KIND", value_enum, default_value = "project")]
    kind: FileKind,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FileKind {
    /// The project file, ci-run.yml
    Project,
    /// A YAML test list, in either of its two formats
    Lists,
}

pub fn run(args: Args) -> Result<u8> {
    let schema = match args.kind {
        FileKind::Project => schema::project(),
        FileKind::Lists => schema::lists(),
    };
    print_json(&schema)?;
    Ok(exit::GREEN)
}
