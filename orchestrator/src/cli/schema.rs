//! `ci-run schema`

use crate::error::{Result, exit};
use crate::host::streams::print_json;
use crate::project::config::schema;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run schema > ci-run.schema.json
  ci-run schema lists > lists.schema.json")]
pub struct Args {
    /// The kind of file to describe
    #[arg(value_enum, default_value = "project")]
    of: Kind,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// ci-run.yml
    Project,
    /// A YAML test list, of either shape
    Lists,
}

pub fn run(args: Args) -> Result<u8> {
    print_json(&match args.of {
        Kind::Project => schema::project(),
        Kind::Lists => schema::lists(),
    })?;
    Ok(exit::GREEN)
}
