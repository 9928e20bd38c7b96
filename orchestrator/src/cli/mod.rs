//! The command line. Each subcommand has a file, which parses its flags, calls the code that does
//! the work, and prints the result.

mod bisect;
mod bot;
mod check;
mod close;
mod completions;
mod earlier;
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
mod pytest_flags;
mod repro;
mod result;
mod run;
mod schema;
mod split;
mod sweep;
mod triage;
mod upload;
mod usage_errors;
mod waive;
mod which;
mod why;

use crate::results::store;
use crate::run::ranks;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::error::{Error, Result};
use crate::host::process::open_files;
use crate::host::streams::{self, eprint_line};
use crate::host::{debug_log, helper_modes};
use crate::results::report::github;
use crate::runners::registry;
use usage_errors::FirstWord;

/// Runs a stage's tests in balanced parts, each with its own servers, ports and GPUs.
#[derive(Parser)]
#[command(name = "ci-run", version)]
#[group(skip)]
struct Cli {
    /// Change to this directory first
    #[arg(short = 'C', global = true, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// The store that machines share: a folder, or s3://BUCKET/PREFIX [default: CI_RUN_STORE, or the
    /// project's `store`]
    #[arg(long, global = true, value_name = "URL")]
    store: Option<String>,
    /// The pull request whose part of the store is used, or `none` [default: CI_RUN_PULL_REQUEST, or
    /// as the CI system says]
    #[arg(long, global = true, value_name = "N")]
    pull_request: Option<String>,
    #[command(subcommand)]
    subcommand: Option<Command>,
    #[command(flatten)]
    run: run::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Run a stage's tests and report the results (the default subcommand)
    Run(run::Args),
    /// Show how a stage's tests would be sharded, without running them or needing a GPU
    Plan(plan::Args),
    /// Print the list entries that a stage or a set of facts selects, without collecting tests
    List(list::Args),
    /// Check that the lists, waivers and stages match the tests that exist
    Check(check::Args),
    /// Show which stages run a test, and the bot comment that starts them
    Which(which::Args),
    /// Show why --affected would run a test, or reuse it
    Why(why::Args),
    /// Show this machine's facts, its GPUs, and who is using them
    Machine(machine::Args),
    /// Kill the processes that crashed or killed runs left behind
    Sweep(sweep::Args),
    /// Merge the results of parts that ran separately, and check them against the plan
    Merge(merge::Args),
    /// Tell the merge of a shared run that no further job will join
    Close(close::Args),
    /// Rerun the tests that one part of an earlier run actually ran
    Repro(repro::Args),
    /// Find the earlier tests that make a test fail
    Bisect(bisect::Args),
    /// Find out whether each red test is new, broken on the base, flaky, or broken by other tests
    Triage(triage::Args),
    /// Add a waiver to the waivers file, or remove those whose tests pass
    Waive(waive::Args),
    /// Shard tests into balanced parts using a durations file, without a project
    Split(split::Args),
    /// Run several stages, selected with the flags of `/bot run`, locally or on Slurm
    Pipeline(pipeline::Args),
    /// Handle `/bot` comments on pull requests
    #[command(subcommand)]
    Bot(bot::Command),
    /// Compare benchmark results with their baselines, and manage the baselines
    #[command(subcommand)]
    Perf(perf::Command),
    /// Show past results of a test or a stage, or list the flakiest or slowest tests
    History(history::Args),
    /// Create a project file for this checkout
    Init(init::Args),
    /// Print the JSON Schema of the project file or of test lists, for editors
    Schema(schema::Args),
    /// Print a shell completion script
    Completions(completions::Args),
    /// Print the man page
    Man(man::Args),
}

/// Runs the command line of this process and returns its exit code.
pub fn main() -> ExitCode {
    // ci-run also starts its own binary as a helper process or a built-in worker.
    let helper_exit = helper_modes::internal_main()
        .or_else(registry::serve_if_asked)
        .or_else(ranks::serve_if_asked);
    if let Some(code) = helper_exit {
        return code;
    }
    open_files::raise_limit();
    let result = dispatch(parse_command_line());
    if result.is_ok() {
        store::apply_retention();
    }

    if let Err(error) = &result {
        // The message may quote what a test printed on import, which GitHub Actions must not
        // interpret as workflow commands.
        github::stop_commands();
        eprint_line(error.to_string().trim_end());
    }
    github::resume_commands();
    let exit_code = match result {
        Ok(code) => code,
        Err(error) => {
            github::annotate_error(&error);
            error.exit_code()
        }
    };
    streams::flush_stderr();
    ExitCode::from(exit_code)
}

/// Exits the process on a usage error, and after `--help` or `--version`.
fn parse_command_line() -> Cli {
    let mut command = Cli::command();
    let first_word = FirstWord::of(std::env::args_os().skip(1));
    if let Err(error) = first_word.refuse_mistyped_subcommand(&mut command) {
        error.exit();
    }
    let matches = command
        .try_get_matches_from_mut(std::env::args_os())
        .unwrap_or_else(|error| first_word.name_our_flag(error, &command).exit());
    // The flags of `run` are valid without a subcommand. clap therefore accepts them before any
    // subcommand too, where they would be ignored silently.
    if let Some(subcommand) = matches.subcommand_name()
        && has_top_level_run_flags(&matches)
    {
        let message =
            format!("only -C may stand before `{subcommand}`: put the other flags after it");
        command.error(ErrorKind::ArgumentConflict, message).exit();
    }
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// Whether the user gave any top-level argument other than the global ones.
fn has_top_level_run_flags(matches: &ArgMatches) -> bool {
    matches
        .ids()
        .filter(|id| !["directory", "store", "pull_request"].contains(&id.as_str()))
        .any(|id| matches.value_source(id.as_str()) == Some(ValueSource::CommandLine))
}

fn dispatch(cli: Cli) -> Result<u8> {
    debug_log::start()?;
    if let Some(directory) = &cli.directory {
        std::env::set_current_dir(directory)
            .map_err(|cause| Error::input(format!("-C {}: {cause}", directory.display())))?;
    }
    store::set_flags(store::Flags {
        store: cli.store,
        pull_request: cli.pull_request,
    })?;
    match cli.subcommand.unwrap_or(Command::Run(cli.run)) {
        Command::Run(args) => run::run(args),
        Command::Plan(args) => plan::run(args),
        Command::List(args) => list::run(args),
        Command::Check(args) => check::run(args),
        Command::Which(args) => which::run(args),
        Command::Why(args) => why::run(args),
        Command::Machine(args) => machine::run(args),
        Command::Sweep(args) => sweep::run(args),
        Command::Merge(args) => merge::run(args),
        Command::Close(args) => close::run(args),
        Command::Repro(args) => repro::run(args),
        Command::Bisect(args) => bisect::run(args),
        Command::Triage(args) => triage::run(args),
        Command::Waive(args) => waive::run(args),
        Command::Split(args) => split::run(args),
        Command::Bot(subcommand) => bot::run(subcommand),
        Command::Perf(subcommand) => perf::run(subcommand),
        Command::History(args) => history::run(args),
        Command::Pipeline(args) => pipeline::run(args),
        Command::Init(args) => init::run(args),
        Command::Schema(args) => schema::run(args),
        Command::Completions(args) => completions::run(args, Cli::command()),
        Command::Man(args) => man::run(args, Cli::command()),
    }
}
