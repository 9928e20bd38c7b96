//! A comment, as people type it, to a command.

use std::sync::LazyLock;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use regex::Regex;

use crate::pipeline::rules::flags::Flags;
use crate::project::syntax::nearest::choices;

#[derive(Debug, PartialEq, Parser)]
#[command(name = "/bot", about = "", disable_help_subcommand = true, color = clap::ColorChoice::Never, term_width = 110)]
pub enum Command {
    /// Test the latest commit, and abort this pull request's earlier run
    Run(Box<Run>),
    /// Stop this pull request's run
    Kill,
    /// Pass the latest commit without testing it
    Skip {
        /// Why it needs no test
        #[arg(long, required = true, num_args = 1.., value_name = "WHY")]
        comment: Vec<String>,
        #[command(flatten)]
        pin: Pin,
    },
    /// Pass the latest commit on the strength of the last whole run
    ReusePipeline(Pin),
    /// Show this
    Help,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Run {
    #[command(flatten)]
    pub flags: Flags,
    /// Only the tests that were red in the last run
    #[arg(long)]
    pub failed: bool,
    #[command(flatten)]
    pub pin: Pin,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Pin {
    /// The commit that you approve; needed for a fork
    #[arg(long, value_name = "SHA")]
    pub commit: Option<String>,
}

/// Stand in for `#` and an apostrophe, which a shell's rules would take for a comment and a quote.
const HASH: &str = "\u{e000}";
const APOSTROPHE: &str = "\u{e001}";

/// The comment's first line, if that is a command. A quoted, fenced or indented one is not.
pub fn line(comment: &str) -> Option<String> {
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)^ {0,3}/bot(\s|$)").expect("valid"));
    let visible = comment.replace(
        ['\u{feff}', '\u{200b}', '\u{200e}', '\u{200f}', '\u{2060}'],
        "",
    );
    let first = visible
        .split(['\n', '\r'])
        .find(|line| !line.trim().is_empty())?;
    COMMAND.is_match(first).then(|| first.trim().to_owned())
}

/// The error is text for the commenter.
pub fn parse(line: &str) -> Result<Command, String> {
    let mut words = words(line).ok_or("a quotation mark is not closed")?;
    match words.get_mut(1) {
        Some(verb) => verb.make_ascii_lowercase(),
        None => return Ok(Command::Help),
    }
    match Command::try_parse_from(&words) {
        Err(error) if !error.use_stderr() => Ok(Command::Help),
        // clap's own hints miss two swapped letters in a short word.
        Err(error) if error.kind() == ErrorKind::InvalidSubcommand => {
            let (verb, command) = (&words[1], Command::command());
            Err(format!(
                "`{verb}` is no command; {}",
                choices(verb, command.get_subcommands().map(|one| one.get_name()))
            ))
        }
        Err(error) => Err(error
            .to_string()
            .split("\nUsage:")
            .next()
            .unwrap_or_default()
            .trim_end()
            .to_owned()),
        Ok(Command::Skip { comment, .. }) if comment.concat().trim().is_empty() => {
            Err("--comment must say why".into())
        }
        Ok(command) => Ok(command),
    }
}

fn words(line: &str) -> Option<Vec<String>> {
    static INNER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\w)['’](\w)").expect("valid"));
    // Phones turn two hyphens into a dash.
    static DASH: LazyLock<Regex> = LazyLock::new(|| Regex::new(r" [—–]-?(\w)").expect("valid"));
    let line = INNER
        .replace_all(line, format!("${{1}}{APOSTROPHE}$2"))
        .replace('#', HASH);
    let line = line
        .replace(['“', '”', '„'], "\"")
        .replace(['‘', '’'], "'")
        .replace(char::is_whitespace, " ");
    let mut words: Vec<String> = Vec::new();
    for word in shlex::split(&DASH.replace_all(&line, " --$1"))? {
        let word = word.replace(HASH, "#").replace(APOSTROPHE, "'");
        match words
            .last_mut()
            .filter(|last| last.ends_with(',') && !word.starts_with('-'))
        {
            Some(list) => *list += &format!(" {word}"),
            None => words.push(word),
        }
    }
    Some(words)
}

pub fn help() -> String {
    let mut command = Command::command().help_template("{subcommands}");
    let verbs = command.render_help().to_string();
    let run = command
        .find_subcommand("run")
        .cloned()
        .unwrap_or_default()
        .help_template("{options}")
        .render_help();
    format!("/bot COMMAND, on the first line of a comment\n{verbs}\n\nFlags of run\n{run}")
}
