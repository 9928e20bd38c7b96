//! `waives.txt`: tests that are skipped or allowed to fail.

use std::collections::HashMap;
use std::sync::LazyLock;

use jiff::civil::Date;
use regex::Regex;

use super::entry::{Entry, MARKERS};
use crate::error::{Diagnostic, Location};
use crate::project::config::stage::Stage;
use crate::project::syntax::source::{Source, none};

pub use super::entry::Action;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Waiver {
    /// From `full:SCOPE/`.
    pub scope: Option<String>,
    /// An entry, a test, a function, a class or a file; or a Rust module or binary.
    pub name: String,
    pub action: Action,
    pub reason: Option<String>,
    /// From `until YYYY-MM-DD` in the reason. The waiver still applies after that day.
    pub until: Option<Date>,
    pub location: Location,
}

#[derive(Clone, Debug, Default)]
pub struct Waivers {
    /// In the file's order, whatever their scope.
    pub all: Vec<Waiver>,
}

/// The waivers that apply to one stage, by name.
#[derive(Clone, Debug, Default)]
pub struct StageWaivers(HashMap<String, Waiver>);

impl Waivers {
    pub fn parse(file: &str, text: &str) -> Result<Self, Vec<Diagnostic>> {
        let source = Source::new(file, text);
        source.refuse_damage()?;
        source.refuse_mako()?;
        let (mut all, mut errors) = (Vec::new(), Vec::new());
        for (line, text) in source.lines() {
            match Entry::parse(text, source.location(line))
                .and_then(|entry| entry.map_or(Ok(None), Waiver::of))
            {
                Ok(waiver) => all.extend(waiver),
                Err(error) => errors.push(error),
            }
        }
        none(errors).map(|()| Self { all })
    }

    pub fn for_stage(&self, stage: &Stage) -> StageWaivers {
        self.for_scopes(&stage.scopes())
    }

    /// For one name, the last line that applies wins.
    pub fn for_scopes(&self, scopes: &[String]) -> StageWaivers {
        let applying = self
            .all
            .iter()
            .filter(|waiver| waiver.scope.as_ref().is_none_or(|own| scopes.contains(own)));
        StageWaivers(
            applying
                .map(|waiver| (waiver.name.clone(), waiver.clone()))
                .collect(),
        )
    }
}

impl Waiver {
    /// A line with no marker waives nothing, as in TensorRT-LLM.
    fn of(entry: Entry) -> Result<Option<Self>, Diagnostic> {
        let Entry {
            text: name,
            scope,
            waiver,
            location,
            ..
        } = entry;
        let Some((action, reason)) = waiver else {
            return misspelt_marker(&name).map_or(Ok(None), |word| {
                let error = Diagnostic::new(format!("`{word}` cannot be read as a marker here"))
                    .at(location);
                Err(error.help("write SKIP, XFAIL or UNSTABLE, then the reason in parentheses"))
            });
        };
        let until = reason
            .as_deref()
            .and_then(until)
            .transpose()
            .map_err(|error| error.at(location.clone()))?;
        Ok(Some(Self {
            scope,
            name,
            action,
            reason,
            until,
            location,
        }))
    }
}

/// A word after the name that was surely meant as a marker: `skip`, `XFAILS`, `SKIP:`, `SKPI`.
fn misspelt_marker(name: &str) -> Option<&str> {
    let words: Vec<_> = name.split_whitespace().collect();
    let after_no_option = words
        .windows(2)
        .filter(|pair| !pair[0].starts_with('-'))
        .map(|pair| pair[1]);
    after_no_option
        .filter_map(|word| word.split('(').next())
        .find(|word| {
            let near = |marker: &&str| {
                word.starts_with(*marker) || strsim::osa_distance(word, marker) <= 1
            };
            MARKERS
                .iter()
                .any(|marker| word.eq_ignore_ascii_case(marker) || near(marker))
        })
}

pub fn until(reason: &str) -> Option<Result<Date, Diagnostic>> {
    static UNTIL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\buntil:?\s+([0-9]{4})[-/]([0-9]{1,2})[-/]([0-9]{1,2})\b")
            .expect("a valid expression")
    });
    let (whole, [year, month, day]) = UNTIL.captures(reason)?.extract();
    let date = Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?);
    Some(date.map_err(|_| {
        Diagnostic::new(format!("`{whole}` names no real day")).help("write until YYYY-MM-DD")
    }))
}

impl StageWaivers {
    /// The waiver of exactly this text.
    pub fn for_entry(&self, text: &str) -> Option<&Waiver> {
        self.0.get(text)
    }

    /// The waiver of the first of these names that has one.
    pub fn for_first_of<'n>(&self, names: impl IntoIterator<Item = &'n str>) -> Option<&Waiver> {
        names.into_iter().find_map(|name| self.0.get(name))
    }
}
