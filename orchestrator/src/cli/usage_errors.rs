//! Improves on clap's errors where a command line has a typo, or was written for pytest.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Command;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use super::pytest_flags::advice_for;
use crate::project::syntax::nearest::nearest;

/// The subcommands on which someone might try pytest's flags.
const RUNS_OR_PLANS_TESTS: [&str; 5] = ["run", "plan", "repro", "bisect", "pipeline"];

/// The argument in the place of the subcommand.
pub struct FirstWord {
    text: String,
    /// The value of a `-C` before it.
    directory: PathBuf,
}

impl FirstWord {
    /// `arguments` lacks the program's name.
    pub fn of(mut arguments: impl Iterator<Item = OsString>) -> Self {
        let mut directory = PathBuf::new();
        loop {
            let argument = arguments.next().unwrap_or_default();
            let text = argument.to_string_lossy().into_owned();
            match text.strip_prefix("-C") {
                Some("") => directory = arguments.next().unwrap_or_default().into(),
                Some(attached) => directory = attached.trim_start_matches('=').into(),
                None => return Self { text, directory },
            }
        }
    }

    /// clap would take a mistyped subcommand for the name of a test.
    pub fn refuse_mistyped_subcommand(&self, command: &mut Command) -> Result<(), clap::Error> {
        let word = self.text.as_str();
        let is_plain_word = word.starts_with(char::is_alphabetic)
            && word.chars().all(|c| c.is_alphanumeric() || c == '-');
        let is_subcommand = word == "help" || command.find_subcommand(word).is_some();
        if !is_plain_word || is_subcommand || self.directory.join(word).exists() {
            return Ok(());
        }
        let names = || command.get_subcommands().map(Command::get_name);
        let completed = names().find(|name| name.starts_with(word));
        let similar = nearest(word, names().chain(["help"]), 1);
        let tip = match completed.or(similar.first().copied()) {
            Some(name) => format!("a similar subcommand exists: '{name}'"),
            None => "'ci-run --help' lists the subcommands".to_owned(),
        };
        let message = format!(
            "'{word}' is neither a subcommand nor a path\n\n  tip: {tip}\n  \
             tip: if it names tests, use 'ci-run run {word}'"
        );
        Err(command.error(ErrorKind::InvalidSubcommand, message))
    }

    /// Replaces clap's tip to put an unknown flag after `--`, where ours is the better flag.
    pub fn name_our_flag(&self, mut error: clap::Error, command: &Command) -> clap::Error {
        let word = self.text.as_str();
        let is_about_tests =
            command.find_subcommand(word).is_none() || RUNS_OR_PLANS_TESTS.contains(&word);
        if is_about_tests
            && error.kind() == ErrorKind::UnknownArgument
            && let Some(ContextValue::String(flag)) = error.get(ContextKind::InvalidArg)
            && let Some(advice) = advice_for(word, flag)
        {
            error.remove(ContextKind::SuggestedArg);
            let tips = ContextValue::StyledStrs(vec![advice.into()]);
            error.insert(ContextKind::Suggested, tips);
        }
        error
    }
}
