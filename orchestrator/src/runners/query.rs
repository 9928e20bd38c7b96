//! What an entry of a list asks of one suite.

use super::protocol::Filter;
use super::selector::Selector;
use crate::project::config::Suite;

/// An entry as its suite's runner reads it. The names lack the suite's prefix.
#[derive(Debug, Default)]
pub struct Query {
    /// The folders, files and tests to select.
    pub paths: Vec<String>,
    /// The expressions that a selected test must match.
    pub filters: Vec<Filter>,
    /// The folders and files that `--ignore` leaves out.
    pub ignore: Vec<String>,
    /// The names that `--deselect` leaves out.
    pub deselect: Vec<String>,
}

impl Query {
    /// Asks for all tests that the name covers.
    pub fn of_name(name: &str) -> Self {
        Self {
            paths: vec![name.to_owned()],
            ..Self::default()
        }
    }

    /// Reads paths, `-k`, `-m`, `--ignore` and `--deselect`.
    pub fn from_pytest_arguments(suite: &Suite, text: &str) -> Result<Self, String> {
        let selector = Selector::parse(text)?;
        let without_prefixes = |names: &[String]| -> Vec<String> {
            names
                .iter()
                .map(|name| suite.without_prefix(name).to_owned())
                .collect()
        };
        let mut paths = without_prefixes(&selector.paths);
        if paths.is_empty() {
            paths.push(".".into());
        }
        let filters = [
            selector.keyword.map(Filter::Keyword),
            selector.marker.map(Filter::Marker),
        ];
        Ok(Self {
            paths,
            filters: filters.into_iter().flatten().collect(),
            ignore: without_prefixes(&selector.ignore),
            deselect: without_prefixes(&selector.deselect),
        })
    }
}
