//! Collects errors with their lines, and has the checks of single values that sections share.

use std::ops::RangeInclusive;

use crate::error::Diagnostic;
use crate::project::config::top_level::Config;
use crate::project::syntax::source::Source;
use crate::project::syntax::values::Time;
use crate::project::syntax::yaml::Node;

/// The limit on counts such as `splits`, `parts`, `gpus` and `retries`.
pub const MAX_COUNT: u32 = 1024;
pub const MAX_NAME_BYTES: usize = 200;

/// The keys and list indexes that lead to a value, such as `["suites", "unit", "args", "0"]`.
pub type KeyPath<'a> = [&'a str];

/// The path of a key or index inside the value at `parent`.
pub fn child_path<'a>(parent: &KeyPath<'a>, key: &'a str) -> Vec<&'a str> {
    [parent, &[key]].concat()
}

/// The project file that is being checked, and the errors found so far.
pub struct Validator<'a> {
    pub config: &'a Config,
    /// The YAML tree from which `config` was read, which knows the line of each key.
    pub root: &'a Node,
    pub source: &'a Source<'a>,
    pub errors: Vec<Diagnostic>,
}

impl Validator<'_> {
    /// Adds an error at the line of `path`. The error's message starts with the path.
    pub fn report(&mut self, path: &KeyPath, message: &str, help: &str) {
        let line = self.root.line_of(path);
        let message = format!("{}: {message}", path.join("."));
        let error = self.source.error(line, message);
        self.errors.push(error.help(help));
    }

    /// Names become parts of file names, folder names and environment variables, so they may have
    /// only letters, digits and the given punctuation.
    pub fn check_name(&mut self, path: &KeyPath, name: &str, punctuation: &str) {
        let has_valid_characters = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c));
        let has_valid_length = (1..=MAX_NAME_BYTES).contains(&name.len());
        if !has_valid_characters || !has_valid_length || name.starts_with(['.', '-']) {
            let help = format!(
                "use up to {MAX_NAME_BYTES} letters, digits and `{punctuation}`, \
                 with no `.` or `-` first"
            );
            self.report(path, &format!("`{name}` cannot be a name"), &help);
        }
    }

    pub fn check_has_program(&mut self, path: &KeyPath, command: &[String]) {
        let program = command.first();
        if program.is_none_or(|program| program.trim().is_empty()) {
            let help = "write a list of arguments: [program, --flag, value]";
            self.report(path, "the command is empty", help);
        }
    }

    pub fn check_url_path(&mut self, path: &KeyPath, url_path: &str) {
        if !url_path.starts_with('/') || url_path.contains(char::is_whitespace) {
            self.report(path, "not a path", "write the path alone, such as /health");
        }
    }

    pub fn check_globs(&mut self, path: &KeyPath, globs: &[String]) {
        for text in globs {
            if let Err(cause) = glob::Pattern::new(text) {
                let message = format!("`{text}` is not a glob: {}", cause.msg);
                self.report(path, &message, "for example: src/**/*.py");
            }
        }
    }

    pub fn check_not_blank(&mut self, path: &KeyPath, text: &str) {
        if text.trim().is_empty() {
            self.report(path, "is empty", "give a value, or leave the key out");
        }
    }

    pub fn check_not_zero(&mut self, path: &KeyPath, time: Time) {
        if time.0.is_zero() {
            self.report(path, "is zero", "give a longer time, or leave the key out");
        }
    }

    pub fn check_in_range(&mut self, path: &KeyPath, count: u32, range: RangeInclusive<u32>) {
        if !range.contains(&count) {
            let help = format!("give a number from {} to {}", range.start(), range.end());
            self.report(path, &format!("cannot be {count}"), &help);
        }
    }
}
