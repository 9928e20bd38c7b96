//! The command line: one file for each verb.

pub mod bisect;
mod bot;
mod check;
mod completions;
pub mod earlier;
mod history;
mod init;
mod list;
mod load;
mod machine;
mod man;
mod merge;
mod perf;
mod pipeline;
mod plan;
mod planning;
pub mod repro;
mod run;
mod schema;
mod split;
mod sweep;
mod upload;
mod which;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::error::{Error, Result};
use crate::host::debug_log;
use crate::host::streams::{self, say};
use crate::results::report::github;

/// Runs a stage's tests in balanced parts, each with its own servers, ports and GPUs.
#[derive(Parser)]
#[command(name = "ci-run", version)]
#[group(skip)]
struct Cli {
    /// Change to this directory first
    #[arg(short = 'C', global = true, value_name = "DIR")]
    directory: Option<PathBuf>,
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    run: run::Args,
}

#[derive(Subcommand)]
enum Verb {
    /// Collect, plan, run and report a stage. The verb may be left out
    Run(run::Args),
    /// Show how a stage would be divided; runs no test and needs no GPU
    Plan(plan::Args),
    /// Print the entries that a stage or a set of facts selects, with no collection
    List(list::Args),
    /// Hold the lists, waivers and stages against the tests that exist
    Check(check::Args),
    /// Name the stages that run a test, and the bot comment that starts them
    Which(which::Args),
    /// Show this machine's GPUs, who holds them, and its facts
    Machine(machine::Args),
    /// End the processes that dead runs left behind
    Sweep(sweep::Args),
    /// Make one report of parts that ran apart, and check it against the plan
    Merge(merge::Args),
    /// Run again what one part of an earlier run really ran
    Repro(repro::Args),
    /// Find the earlier tests that make a test fail
    Bisect(bisect::Args),
    /// Balance tests over parts by a file of durations, with no project
    Split(split::Args),
    /// Run many stages, chosen by the flags of `/bot run`, here or on Slurm
    Pipeline(pipeline::Args),
    /// Act on `/bot` comments of pull requests
    #[command(subcommand)]
    Bot(bot::Verb),
    /// Judge benchmarks, and keep their baselines
    #[command(subcommand)]
    Perf(perf::Verb),
    /// Show past results of a test or a stage, or rank the flaky and the slow
    History(history::Args),
    /// Write a first project file for this checkout
    Init(init::Args),
    /// Print the JSON Schema of the project file or of test lists, for editors
    Schema(schema::Args),
    /// Print a script that completes verbs and flags in a shell
    Completions(completions::Args),
    /// Print the man page
    Man(man::Args),
}

/// Runs the command line of this process and returns its exit code.
pub fn main() -> ExitCode {
    if let Some(code) =
        crate::host::helper_modes::internal_main().or_else(crate::runners::registry::serve_if_asked)
    {
        return code;
    }
    crate::host::process::open_files::raise_limit();
    let ended = dispatch(parse());
    if let Err(error) = &ended {
        // It may quote what a test printed at import.
        github::stop_commands();
        say(error.to_string().trim_end());
    }
    github::resume_commands();
    if let Err(error) = &ended {
        github::refuse(error);
    }
    streams::drain();
    ExitCode::from(ended.unwrap_or_else(|error| error.exit_code()))
}

/// `run`'s flags need no verb, so clap would also take them before another verb, and they would be lost there.
fn parse() -> Cli {
    let mut command = Cli::command();
    let matches = command.get_matches_mut();
    let typed = |id: &&clap::Id| {
        *id != "directory" && matches.value_source(id.as_str()) == Some(ValueSource::CommandLine)
    };
    if let Some(verb) = matches
        .subcommand_name()
        .filter(|_| matches.ids().any(|id| typed(&id)))
    {
        command
            .error(
                ErrorKind::ArgumentConflict,
                format!("only -C may stand before `{verb}`: put the other flags after it"),
            )
            .exit();
    }
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

fn dispatch(cli: Cli) -> Result<u8> {
    debug_log::start()?;
    if let Some(directory) = &cli.directory {
        std::env::set_current_dir(directory)
            .map_err(|cause| Error::input(format!("-C {}: {cause}", directory.display())))?;
    }
    match cli.verb.unwrap_or(Verb::Run(cli.run)) {
        Verb::Run(args) => run::run(args),
        Verb::Plan(args) => plan::run(args),
        Verb::List(args) => list::run(args),
        Verb::Check(args) => check::run(args),
        Verb::Which(args) => which::run(args),
        Verb::Machine(args) => machine::run(args),
        Verb::Sweep(args) => sweep::run(args),
        Verb::Merge(args) => merge::run(args),
        Verb::Repro(args) => repro::run(args),
        Verb::Bisect(args) => bisect::run(args),
        Verb::Split(args) => split::run(args),
        Verb::Bot(verb) => bot::run(verb),
        Verb::Perf(verb) => perf::run(verb),
        Verb::History(args) => history::run(args),
        Verb::Pipeline(args) => pipeline::run(args),
        Verb::Init(args) => init::run(args),
        Verb::Schema(args) => schema::run(args),
        Verb::Completions(args) => completions::run(args, Cli::command()),
        Verb::Man(args) => man::run(args, Cli::command()),
    }
}
