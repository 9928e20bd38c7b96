//! Tells from their text alone whether a stage's entries could select a test that the user names.

use super::narrow::Narrowing;
use crate::project::config::{Config, Suite};
use crate::project::lists::entry::Entry;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

/// In doubt, this is true. A stage without `entries` takes every test.
pub fn may_select_named(config: &Config, entries: Option<&[Entry]>, narrowing: &Narrowing) -> bool {
    let Some(entries) = entries else {
        return true;
    };
    for entry in entries {
        for suite_name in config.suites_for(&entry.text) {
            let suite = &config.suites[suite_name];
            let mut patterns = narrowing.tests.iter();
            if narrowing.whole_suites.contains(suite_name)
                || patterns.any(|pattern| entry_may_select(suite, &entry.text, pattern))
            {
                return true;
            }
        }
    }
    false
}

fn entry_may_select(suite: &Suite, entry_text: &str, pattern: &str) -> bool {
    let runner = runner_of(suite);
    if path_of(pattern).contains('*') {
        return true;
    }
    let Some(name) = pattern.trim_end_matches('/').strip_prefix(&suite.prefix) else {
        return false;
    };
    if !runner.names_are_paths() && path_of(name).ends_with(".py") {
        return false;
    }
    // Of a name with a wildcard after its file, only the file is certain.
    let name = if name.contains('*') {
        path_of(name)
    } else {
        name
    };
    let Ok(query) = runner.parse_entry(suite, entry_text) else {
        return true;
    };
    let overlaps = |path: &str| runner.covers(path, name) || runner.covers(name, path);
    // The whole entry may be one id, whose spaces parsing has split.
    let is_reached = overlaps(suite.without_prefix(entry_text))
        || query.paths.iter().any(|path| overlaps(path))
        || query
            .globs
            .values()
            .any(|glob| glob.may_match_within(path_of(name)));
    is_reached && !runner.ignores(&query, name)
}
