//! What an entry asks of a suite, and so what must be collected.

use std::collections::{BTreeMap, BTreeSet};

use crate::project::config::{Config, Runner, Suite};
use crate::project::lists::entry::Entry;
use crate::runners::protocol::Filter;
use crate::runners::selector::Selector;

/// An entry read as a selector. Its names lack the suite's prefix.
#[derive(Debug, Default)]
pub struct Query {
    pub paths: Vec<String>,
    pub filters: Vec<Filter>,
    pub ignore: Vec<String>,
    pub deselect: Vec<String>,
}

impl Query {
    /// An id whose parameters hold spaces or quotes is no selector, whatever a shell would make of it.
    pub fn of_entry(suite: &Suite, text: &str) -> Result<Self, String> {
        let as_id = text.strip_prefix(&suite.prefix).unwrap_or(text);
        let (head, parameters) = as_id.split_once('[').unwrap_or_default();
        let is_id =
            head.contains("::") && !head.contains([' ', '"', '\'']) && parameters.ends_with(']');
        if suite.exact || is_id && !parameters.contains("] ") {
            return Ok(Self {
                paths: vec![as_id.to_owned()],
                ..Self::default()
            });
        }
        Self::parse(suite, text)
    }

    pub fn parse(suite: &Suite, text: &str) -> Result<Self, String> {
        let native = |name: &str| name.strip_prefix(&suite.prefix).unwrap_or(name).to_owned();
        let whole = native(text);
        if suite.runner == Runner::Nextest {
            return Ok(
                match whole
                    .strip_prefix("-E")
                    .map(|expression| unquoted(expression.trim()))
                {
                    Some(expression) => Self {
                        paths: vec![".".into()],
                        filters: vec![Filter::Filterset(expression)],
                        ..Self::default()
                    },
                    None => Self {
                        paths: vec![whole],
                        ..Self::default()
                    },
                },
            );
        }
        let Selector {
            paths,
            keyword,
            marker,
            ignore,
            deselect,
        } = Selector::parse(text)?;
        let all = |names: Vec<String>| names.iter().map(|name| native(name)).collect();
        Ok(Self {
            paths: if paths.is_empty() {
                vec![".".into()]
            } else {
                all(paths)
            },
            filters: keyword
                .map(Filter::Keyword)
                .into_iter()
                .chain(marker.map(Filter::Marker))
                .collect(),
            ignore: all(ignore),
            deselect: all(deselect),
        })
    }
}

/// People write a filterset in quotes, as in a shell, or without.
fn unquoted(expression: &str) -> String {
    let inner = ['"', '\'']
        .into_iter()
        .find_map(|quote| expression.strip_prefix(quote)?.strip_suffix(quote));
    inner.unwrap_or(expression).to_owned()
}

/// What to collect from one suite.
#[derive(Clone, Debug, Default)]
pub struct Wanted {
    /// `None` is whatever the runner finds by default.
    pub paths: Option<BTreeSet<String>>,
    /// Import only these files and folders of those.
    pub files: Option<Vec<String>>,
    /// Import none of these.
    pub exclude: Vec<String>,
    pub filters: BTreeSet<Filter>,
}

/// `locate(suite, path)` gives the path if it exists, and else the one that was probably meant, if any.
pub fn wanted(
    config: &Config,
    entries: Option<&[Entry]>,
    locate: impl Fn(&Suite, &str) -> Option<String>,
) -> BTreeMap<String, Wanted> {
    let Some(entries) = entries else {
        return config
            .suites
            .keys()
            .map(|name| (name.clone(), Wanted::default()))
            .collect();
    };
    let mut suites = BTreeMap::<String, Wanted>::new();
    for entry in entries {
        let mut offers = Vec::new();
        for name in config.suites_for(&entry.text) {
            let suite = &config.suites[name];
            let query = Query::of_entry(suite, &entry.text).unwrap_or_default();
            let as_id = entry
                .text
                .strip_prefix(&suite.prefix)
                .unwrap_or(&entry.text);
            let is_there = |path: &&str| locate(suite, path).is_some_and(|found| found == *path);
            let files: Vec<_> = match Some(file_of(as_id)).filter(is_there) {
                Some(file) if query.paths.len() < 2 || file.contains(' ') => vec![file],
                found => found
                    .into_iter()
                    .chain(query.paths.iter().map(|path| file_of(path)))
                    .collect(),
            };
            let files = if files.is_empty() {
                vec![file_of(as_id)]
            } else {
                files
            };
            let certain = suite.runner != Runner::Nextest && files.iter().any(is_there);
            let paths: Vec<_> = files
                .iter()
                .filter_map(|file| locate(suite, file))
                .collect();
            offers.push((name, certain, paths, query.filters));
        }
        // Where the entry's file is in one suite, the others need not be searched for it, or built.
        let settled = offers.iter().any(|(_, certain, ..)| *certain);
        for (name, _, paths, filters) in offers
            .into_iter()
            .filter(|(_, certain, ..)| *certain || !settled)
        {
            if config.suites[name].runner == Runner::Nextest {
                suites
                    .entry(name.to_owned())
                    .or_default()
                    .filters
                    .extend(filters);
            } else if !paths.is_empty() {
                let wanted = suites.entry(name.to_owned()).or_default();
                wanted.paths.get_or_insert_default().extend(paths);
                wanted.filters.extend(filters);
            }
        }
    }
    suites
}

pub fn file_of(name: &str) -> &str {
    name.split_once("::").map_or(name, |(file, _)| file)
}
