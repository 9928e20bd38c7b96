//! The waivers file, `waives.txt`: known broken tests that are skipped or allowed to fail.

pub mod edit;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::LazyLock;

use jiff::civil::Date;
use regex::Regex;

use super::entry::{Action, Entry, InlineWaiver, Marker};
use super::mako::check_no_mako;
use crate::error::{Diagnostic, Location};
use crate::project::config::stage::Stage;
use crate::project::syntax::glob::PathGlob;
use crate::project::syntax::selector::path_of;
use crate::project::syntax::source::{Source, fail_if_any};

/// A line of the waivers file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiver {
    /// The SCOPE of `full:SCOPE/`, which limits the waiver to some stages.
    pub scope: Option<String>,
    /// The name of what is waived: an entry, a test, a function, a class or a file, or a Rust
    /// module or binary.
    pub name: String,
    pub action: Action,
    pub reason: Option<String>,
    /// The date of `until YYYY-MM-DD` in the reason. The waiver still applies after that day.
    pub until: Option<Date>,
    pub location: Location,
}

/// The contents of the waivers file.
#[derive(Clone, Debug, Default)]
pub struct Waivers {
    /// The waivers of every scope, in the order of the file.
    pub all: Vec<Waiver>,
}

/// The waivers that apply to one stage, by name.
#[derive(Clone, Debug, Default)]
pub struct StageWaivers {
    by_name: HashMap<String, Waiver>,
    /// The waivers whose file is a glob, in the order of their lines.
    with_globs: Vec<(NameGlob, Waiver)>,
}

/// A waiver's name with wildcards in its file, such as `kernels/test_fp4_*.py::test_gemm`.
#[derive(Clone, Debug)]
pub struct NameGlob {
    pub files: PathGlob,
    /// The rest of the name, from its `::` on. It is empty for whole files.
    pub inside_file: String,
}

impl NameGlob {
    /// Returns `None` for a plain name, and for a selector with several arguments.
    pub fn of(name: &str) -> Option<Self> {
        let (path, inside_file) = name.split_at(path_of(name).len());
        if !path.contains(['*', '?']) || path.contains(char::is_whitespace) {
            return None;
        }
        Some(Self {
            files: PathGlob::new(path),
            inside_file: inside_file.to_owned(),
        })
    }

    pub fn matches(&self, name: &str) -> bool {
        let (file, inside_file) = name.split_at(path_of(name).len());
        inside_file == self.inside_file && self.files.matches_file(file)
    }
}

impl Waivers {
    /// Parses the file, and reports every wrong line.
    pub fn parse(file: &str, text: &str) -> Result<Self, Vec<Diagnostic>> {
        let source = Source::new(file, text);
        source.check_not_corrupted()?;
        check_no_mako(&source)?;
        let mut waivers = Vec::new();
        let mut errors = Vec::new();
        for (line, text) in source.lines() {
            match Waiver::parse(text, source.location(line)) {
                Ok(Some(waiver)) => waivers.push(waiver),
                Ok(None) => {}
                Err(error) => errors.push(error),
            }
        }
        fail_if_any(errors)?;
        Ok(Self { all: waivers })
    }

    pub fn for_stage(&self, stage: &Stage) -> StageWaivers {
        self.for_scopes(&stage.scopes())
    }

    /// The waivers that have no scope or one of these. If several have the same name, the last
    /// wins.
    pub fn for_scopes(&self, scopes: &[String]) -> StageWaivers {
        let mut by_name = HashMap::new();
        let mut with_globs = Vec::new();
        for waiver in &self.all {
            let scope = waiver.scope.as_ref();
            if scope.is_none_or(|scope| scopes.contains(scope)) {
                by_name.insert(waiver.name.clone(), waiver.clone());
                if let Some(glob) = NameGlob::of(&waiver.name) {
                    with_globs.push((glob, waiver.clone()));
                }
            }
        }
        StageWaivers {
            by_name,
            with_globs,
        }
    }
}

impl StageWaivers {
    /// The waiver whose name is exactly this text.
    pub fn for_entry(&self, text: &str) -> Option<&Waiver> {
        self.by_name.get(text)
    }

    /// The waiver of the first of these names that has one.
    pub fn for_first_of<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Option<&Waiver> {
        names.into_iter().find_map(|name| self.for_name(name))
    }

    /// A waiver of the name itself wins over a glob.
    fn for_name(&self, name: &str) -> Option<&Waiver> {
        if let Some(waiver) = self.by_name.get(name) {
            return Some(waiver);
        }
        let (_, waiver) = self
            .with_globs
            .iter()
            .rfind(|(glob, _)| glob.matches(name))?;
        Some(waiver)
    }
}

impl Waiver {
    /// Parses a line. As in TensorRT-LLM, a line with no marker is allowed and waives nothing.
    fn parse(line: &str, location: Location) -> Result<Option<Self>, Diagnostic> {
        let Some(entry) = Entry::parse(line, location)? else {
            return Ok(None);
        };
        let Some(InlineWaiver { action, reason }) = entry.waiver else {
            if let Some(word) = find_misspelt_marker(&entry.text) {
                let message = format!("`{word}` cannot be read as a marker here");
                let help = "write SKIP, XFAIL or UNSTABLE, then the reason in parentheses";
                return Err(Diagnostic::new(message).at(entry.location).help(help));
            }
            return Ok(None);
        };
        let expiry_date = match reason.as_deref().and_then(find_expiry_date) {
            Some(Ok(date)) => Some(date),
            Some(Err(error)) => return Err(error.at(entry.location)),
            None => None,
        };
        Ok(Some(Self {
            scope: entry.scope,
            name: entry.text,
            action,
            reason,
            until: expiry_date,
            location: entry.location,
        }))
    }
}

/// Finds a word after the name that was surely meant as a marker, such as `skip`, `XFAILS`, `SKIP:`
/// or `SKPI`. The value of an option, as in `-m skip`, does not count.
fn find_misspelt_marker(text: &str) -> Option<&str> {
    let mut words = text.split_whitespace();
    let mut previous = words.next()?;
    for word in words {
        let is_option_value = previous.starts_with('-');
        let before_argument = word.split('(').next().unwrap_or(word);
        if !is_option_value && resembles_marker(before_argument) {
            return Some(before_argument);
        }
        previous = word;
    }
    None
}

fn resembles_marker(word: &str) -> bool {
    Marker::ALL.into_iter().map(Marker::keyword).any(|keyword| {
        word.eq_ignore_ascii_case(keyword)
            || word.starts_with(keyword)
            || strsim::osa_distance(word, keyword) <= 1
    })
}

/// Finds `until YYYY-MM-DD` in a waiver's reason. The result is `None` if the reason has no such
/// phrase, and an error if the calendar has no such day.
pub fn find_expiry_date(reason: &str) -> Option<Result<Date, Diagnostic>> {
    static UNTIL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\buntil:?\s+([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})\b")
            .expect("a valid expression")
    });
    let (phrase, [year, month, day]) = UNTIL.captures(reason)?.extract();
    let date = Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?);
    Some(date.map_err(|_| {
        Diagnostic::new(format!("`{phrase}` is not a valid date")).help("write until YYYY-MM-DD")
    }))
}
