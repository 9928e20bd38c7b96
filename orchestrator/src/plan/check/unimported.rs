//! Entries and waivers against the text of test files. What only an import could tell is never a finding.

use std::collections::BTreeSet;

use super::finding::{Code, Finding};
use super::subject::Subject;
use crate::error::Location;
use crate::project::config::{Config, Suite};
use crate::project::lists::waivers::Waiver;
use crate::project::python::outline::Lookup;
use crate::project::python::sources::{Seen, Sources};
use crate::project::syntax::nearest::{nearest, suggest};
use crate::runners::protocol::Filter;
use crate::runners::query::Query;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

/// A finding without its place.
type Fault = (Code, String, String);

/// Each `(suite, path)` that entries and waivers name, and what `test_files` finds in their folders and whole suites.
pub fn paths(
    subject: &Subject,
    test_files: impl Fn(&str, Option<&str>) -> Vec<String>,
) -> BTreeSet<(String, String)> {
    let (config, mut paths) = (subject.config, BTreeSet::new());
    let texts: BTreeSet<_> = subject.entries().map(|entry| &entry.text).collect();
    for (text, (name, suite)) in texts
        .into_iter()
        .flat_map(|text| suites(config, text).map(move |one| (text, one)))
    {
        let query = query(suite, text).unwrap_or_default();
        let folders = query.paths.iter().filter(|path| !path.contains(".py"));
        let inside = folders.flat_map(|folder| test_files(name, Some(folder)));
        let inside = inside.filter(|file| {
            !query
                .ignore
                .iter()
                .any(|ignored| runner_of(suite).covers(ignored, file))
        });
        let named = query
            .paths
            .iter()
            .map(String::as_str)
            .chain([suite.without_prefix(text)])
            .map(path_of);
        paths.extend(
            named
                .map(str::to_owned)
                .chain(inside)
                .map(|path| (name.to_owned(), path)),
        );
    }
    paths.extend(waived_paths(subject));
    if subject.stages.iter().any(|one| one.entries.is_none()) {
        for name in config.suites.keys() {
            paths.extend(
                test_files(name, None)
                    .into_iter()
                    .map(|file| (name.clone(), file)),
            );
        }
    }
    paths
}

pub fn waived_paths(subject: &Subject) -> BTreeSet<(String, String)> {
    let of_waiver = |waiver: &Waiver| {
        let each = holders(subject.config, &waiver.name);
        Vec::from_iter(each.map(|(name, suite)| {
            (
                name.to_owned(),
                path_of(suite.without_prefix(&waiver.name)).to_owned(),
            )
        }))
    };
    subject.waivers_of_tests().flat_map(of_waiver).collect()
}

pub fn check(subject: &Subject, sources: &Sources) -> Vec<Finding> {
    let mut findings = Vec::new();
    for entry in subject.entries() {
        let faults = suites(subject.config, &entry.text)
            .map(|(name, suite)| entry_fault(name, suite, &entry.text, sources));
        let Some(faults) = faults.collect::<Option<Vec<_>>>() else {
            continue;
        };
        let no_suite = || {
            (
                Code::UnknownTest,
                "no suite takes this entry".into(),
                "add its start to a suite's `match`".into(),
            )
        };
        let (code, message, help) = faults.into_iter().next().unwrap_or_else(no_suite);
        findings.push(code.at(&entry.location, message, help));
    }
    findings.extend(
        subject
            .waivers_of_tests()
            .filter_map(|waiver| stale(subject.config, waiver, sources)),
    );
    for ((suite, path), seen) in sources {
        if let Seen::Unparsable(error) = seen {
            findings.push(Code::BadSyntax.of(error.clone(), &subject.place(suite, path, 1), ""));
        }
    }
    findings
}

pub fn stale(config: &Config, waiver: &Waiver, sources: &Sources) -> Option<Finding> {
    let faults = holders(config, &waiver.name).map(|(name, suite)| {
        let path = suite.without_prefix(&waiver.name);
        match sources.get(&(name.to_owned(), path.to_owned())) {
            _ if !runner_of(suite).names_are_paths() => None,
            Some(Seen::Folder) => Some(
                "waive its files: a waiver name_covers a folder only where that is an entry".into(),
            ),
            _ => name_fault(name, suite, path, sources).map(|(_, _, help)| help),
        }
    });
    let helps: Vec<_> = faults.collect::<Option<_>>()?;
    Some(stale_waiver(
        &waiver.name,
        &waiver.location,
        helps.first().map_or(CORRECT, String::as_str),
    ))
}

pub const CORRECT: &str = "correct it or remove it; paths start at the suite's root";

pub fn stale_waiver(name: &str, location: &Location, help: &str) -> Finding {
    Code::StaleWaiver.at(
        location,
        format!("`{name}` names no entry and no test, so it waives nothing"),
        help,
    )
}

fn suites<'c>(config: &'c Config, text: &'c str) -> impl Iterator<Item = (&'c str, &'c Suite)> {
    let all = config
        .suites_for(text)
        .into_iter()
        .map(|name| (name, &config.suites[name]));
    all.filter(move |(_, suite)| may_hold(suite, text))
}

/// A waiver holds for an id of any suite, whatever that suite's `match`.
fn holders<'c>(config: &'c Config, id: &'c str) -> impl Iterator<Item = (&'c str, &'c Suite)> {
    let all = config
        .suites
        .iter()
        .map(|(name, suite)| (name.as_str(), suite));
    all.filter(move |(_, suite)| id.starts_with(&suite.prefix) && may_hold(suite, id))
}

fn may_hold(suite: &Suite, text: &str) -> bool {
    runner_of(suite).names_are_paths()
        || !path_of(text)
            .split(' ')
            .next()
            .is_some_and(|word| word.ends_with(".py"))
}

/// What follows a test's `[` may be its parameters, whatever it looks like.
fn query(suite: &Suite, text: &str) -> Result<Query, String> {
    match suite.without_prefix(text).split_once('[') {
        Some((head, _)) if head.contains("::") && !head.contains([' ', '"', '\'']) => Ok(Query {
            paths: vec![format!("{head}[]")],
            ..Query::default()
        }),
        _ => runner_of(suite).parse_entry(suite, text),
    }
}

fn entry_fault(name: &str, suite: &Suite, text: &str, sources: &Sources) -> Option<Fault> {
    let as_id = suite.without_prefix(text);
    match sources.get(&(name.to_owned(), path_of(as_id).to_owned())) {
        _ if !runner_of(suite).names_are_paths() => return None,
        Some(Seen::Foreign | Seen::Python { hooked: true, .. }) if as_id.contains("::") => {
            return None;
        }
        // An id's file needs no quotes.
        Some(Seen::Python { .. } | Seen::Unparsable(_))
            if path_of(as_id).contains([' ', '"', '\'', '\\']) =>
        {
            return name_fault(name, suite, as_id, sources);
        }
        _ => {}
    }
    let query = query(suite, text).and_then(|query| {
        query
            .filters
            .iter()
            .try_for_each(well_formed)
            .map(|()| query)
    });
    match query {
        Ok(query) => query
            .paths
            .iter()
            .find_map(|path| name_fault(name, suite, path, sources)),
        Err(cause) => Some((
            Code::BadSyntax,
            cause,
            "write a test id, or paths and options as for the runner".into(),
        )),
    }
}

/// Operands and operators of `-k` and `-m` must take turns. A marker's arguments are left to pytest.
fn well_formed(filter: &Filter) -> Result<(), String> {
    let (Filter::Keyword(text) | Filter::Marker(text)) = filter else {
        return Ok(());
    };
    let spaced = text.replace('(', " ( ").replace(')', " ) ");
    let end = spaced
        .split_whitespace()
        .try_fold((0, true), |(depth, wants_operand), word| match word {
            "(" => wants_operand.then_some((depth + 1, true)),
            ")" => (!wants_operand && depth > 0).then_some((depth - 1, false)),
            "not" => wants_operand.then_some((depth, true)),
            "and" | "or" => (!wants_operand).then_some((depth, true)),
            _ => wants_operand.then_some((depth, false)),
        });
    let sound = end == Some((0, false)) || text.trim().is_empty() || text.contains('=');
    if sound {
        Ok(())
    } else {
        Err(format!(
            "`{text}` is not an expression of names, and, or, not and parentheses"
        ))
    }
}

fn name_fault(name: &str, suite: &Suite, path: &str, sources: &Sources) -> Option<Fault> {
    let (file, inside) = path.split_once("::").unwrap_or((path, ""));
    let unknown = |message, near: Vec<&str>| {
        let help = suggest(&near, CORRECT);
        Some((Code::UnknownTest, message, help))
    };
    let not_exact = || {
        let message = format!("suite {name} is `exact`, and this is not one test's id");
        (suite.exact && !runner_of(suite).runs_whole_files())
            .then(|| (Code::UnknownTest, message, "name each test".into()))
    };
    let outline = match sources.get(&(name.to_owned(), file.to_owned()))? {
        Seen::Missing(near) => {
            return unknown(
                format!("there is no `{file}` in suite {name}"),
                near.as_deref().into_iter().collect(),
            );
        }
        Seen::Folder | Seen::Python { hooked: false, .. } if inside.is_empty() => {
            return not_exact();
        }
        Seen::Python {
            outline,
            hooked: false,
        } => outline,
        _ => return None,
    };
    let names: Vec<_> = inside
        .split('[')
        .next()
        .unwrap_or(inside)
        .split("::")
        .collect();
    // A doctest is named after its module, and a plugin's item as it likes.
    let is_doctest = file
        .trim_end_matches("/__init__.py")
        .trim_end_matches(".py")
        .rsplit('/')
        .next()
        == Some(inside);
    if is_doctest
        || !names
            .iter()
            .all(|name| name.chars().all(|c| c.is_alphanumeric() || c == '_'))
    {
        return None;
    }
    match outline.find(&names) {
        Lookup::Missing(depth, others) => {
            let holder = [&[file], &names[..depth]].concat().join("::");
            unknown(
                format!("`{holder}` defines no `{}`", names[depth]),
                nearest(names[depth], others, 3),
            )
        }
        Lookup::Class => not_exact(),
        Lookup::Function | Lookup::Unknown => None,
    }
}
