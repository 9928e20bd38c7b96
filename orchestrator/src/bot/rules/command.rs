//! Parses a comment, as people type it, into a command.

use std::sync::LazyLock;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use regex::Regex;

use crate::pipeline::rules::flags::Flags;
use crate::project::syntax::nearest::choices;

// A `/bot` command. clap turns the doc comments of this type and the next two into the reply to
// `/bot help`, so notes for programmers are plain comments here.
#[derive(Debug, PartialEq, Parser)]
#[command(
    name = "/bot",
    about = "",
    disable_help_subcommand = true,
    color = clap::ColorChoice::Never,
    term_width = 110
)]
pub enum Command {
    /// Test the latest commit, and abort this pull request's earlier run
    Run(Box<RunArgs>),
    /// Stop this pull request's run
    Kill,
    /// Pass the latest commit without testing it
    Skip {
        /// Why it needs no test
        #[arg(long, required = true, num_args = 1.., value_name = "WHY")]
        comment: Vec<String>,
        #[command(flatten)]
        approved: ApprovedCommit,
    },
    /// Pass the latest commit on the strength of the last whole run
    ReusePipeline(ApprovedCommit),
    /// Show this
    Help,
}

// The arguments of `/bot run`.
#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct RunArgs {
    #[command(flatten)]
    pub flags: Flags,
    /// Only the tests that were red in the last run
    #[arg(long)]
    pub failed: bool,
    #[command(flatten)]
    pub approved: ApprovedCommit,
}

// The `--commit` flag. It ties a command to the commit that the commenter has reviewed, so that
// the command does not approve code that is pushed later.
#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct ApprovedCommit {
    /// The commit that you approve; needed for a fork
    #[arg(long, value_name = "SHA")]
    pub commit: Option<String>,
}

/// The byte order mark, zero-width characters and direction marks, which come with pasted text.
const INVISIBLE_CHARACTERS: [char; 5] =
    ['\u{feff}', '\u{200b}', '\u{200e}', '\u{200f}', '\u{2060}'];

// Shell syntax would take `#` for a comment, and the apostrophe of "it's" for a quote. These
// private-use characters replace them while a line is split into arguments.
const HASH_PLACEHOLDER: &str = "\u{e000}";
const APOSTROPHE_PLACEHOLDER: &str = "\u{e001}";

/// Returns the comment's first non-blank line, if that line is a command.
///
/// A quoted, fenced or indented command does not count. Otherwise a maintainer who only quotes a
/// stranger's command would run it with a maintainer's rights.
pub fn command_line(comment: &str) -> Option<String> {
    static COMMAND_START: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)^ {0,3}/bot(\s|$)").expect("valid"));

    let visible_text = comment.replace(INVISIBLE_CHARACTERS, "");
    let first_line = visible_text
        .split(['\n', '\r'])
        .find(|line| !line.trim().is_empty())?;
    if !COMMAND_START.is_match(first_line) {
        return None;
    }
    Some(first_line.trim().to_owned())
}

/// Parses a line that [`command_line`] has returned. The error is plain text for the commenter.
pub fn parse(line: &str) -> Result<Command, String> {
    let mut arguments = split_arguments(line).ok_or("a quotation mark is not closed")?;
    let Some(subcommand) = arguments.get_mut(1) else {
        return Ok(Command::Help);
    };
    subcommand.make_ascii_lowercase();

    let command = match Command::try_parse_from(&arguments) {
        Ok(command) => command,
        // clap reports `--help` as an error that belongs on stdout.
        Err(error) if !error.use_stderr() => return Ok(Command::Help),
        Err(error) if error.kind() == ErrorKind::InvalidSubcommand => {
            return Err(unknown_subcommand(&arguments[1]));
        }
        Err(error) => return Err(without_usage(&error)),
    };
    if let Command::Skip { comment, .. } = &command
        && comment.concat().trim().is_empty()
    {
        return Err("--comment must say why".into());
    }
    Ok(command)
}

/// Suggests the nearest subcommand. clap's suggestions miss two swapped letters in a short word.
fn unknown_subcommand(name: &str) -> String {
    let parser = Command::command();
    let known_names = parser.get_subcommands().map(clap::Command::get_name);
    format!("`{name}` is no command; {}", choices(name, known_names))
}

/// Returns clap's message without the usage section that follows it.
fn without_usage(error: &clap::Error) -> String {
    let text = error.to_string();
    let message = text.split("\nUsage:").next().unwrap_or_default();
    message.trim_end().to_owned()
}

/// Splits a line as a shell would, except that an unquoted list such as `A, B` stays one argument.
/// Returns `None` if a quote is not closed.
fn split_arguments(line: &str) -> Option<Vec<String>> {
    let mut arguments: Vec<String> = Vec::new();
    for piece in shlex::split(&to_shell_syntax(line))? {
        let piece = piece
            .replace(HASH_PLACEHOLDER, "#")
            .replace(APOSTROPHE_PLACEHOLDER, "'");
        if let Some(list) = arguments.last_mut()
            && list.ends_with(',')
            && !piece.starts_with('-')
        {
            list.push(' ');
            list.push_str(&piece);
        } else {
            arguments.push(piece);
        }
    }
    Some(arguments)
}

/// Protects the punctuation of ordinary prose, and undoes the substitutions that phones make: curly
/// quotes, unusual spaces, and a dash in place of two hyphens.
fn to_shell_syntax(line: &str) -> String {
    static APOSTROPHE_IN_WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\w)['’](\w)").expect("valid"));
    static DASH_BEFORE_FLAG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r" [—–]-?(\w)").expect("valid"));

    let line = APOSTROPHE_IN_WORD
        .replace_all(line, format!("${{1}}{APOSTROPHE_PLACEHOLDER}$2"))
        .replace('#', HASH_PLACEHOLDER)
        .replace(['“', '”', '„'], "\"")
        .replace(['‘', '’'], "'")
        .replace(char::is_whitespace, " ");
    DASH_BEFORE_FLAG.replace_all(&line, " --$1").into_owned()
}

/// Returns the plain text that answers `/bot help`.
pub fn help() -> String {
    let mut parser = Command::command().help_template("{subcommands}");
    let subcommands = parser.render_help().to_string();
    let run_flags = parser
        .find_subcommand("run")
        .cloned()
        .unwrap_or_default()
        .help_template("{options}")
        .render_help();
    format!(
        "/bot COMMAND, on the first line of a comment\n{subcommands}\n\nFlags of run\n{run_flags}"
    )
}
