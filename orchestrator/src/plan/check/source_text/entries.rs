//! Finds entries that have a syntax error, or that name something that no file defines.

use super::names::{
    Mistake, mistake_if_suite_is_exact, mistake_in_glob, mistake_in_name, unknown_declared_test,
};
use super::suites::{NamedSuite, suites_of_entry};
use crate::plan::check::finding::{Code, Finding};
use crate::plan::check::input::CheckInput;
use crate::plan::select::explain::{NO_SUITE_HELP, NO_SUITE_MESSAGE, SYNTAX_HELP};
use crate::project::config::Config;
use crate::project::python::sources::{PathContent, Sources};
use crate::runners::protocol::Filter;
use crate::runners::query::Query;
use crate::runners::registry::runner_of;
use crate::runners::selector::path_of;

pub fn check(input: &CheckInput, sources: &Sources) -> Vec<Finding> {
    let mut findings = Vec::new();
    for entry in input.entries() {
        if let Some(mistake) = mistake_in_entry(input.config, &entry.text, sources) {
            findings.push(Finding::new(
                mistake.code,
                &entry.location,
                mistake.message,
                mistake.help,
            ));
        }
    }
    findings
}

/// An entry is wrong only if it is wrong for every suite that may hold it. The first suite's
/// mistake is the one that is reported.
fn mistake_in_entry(config: &Config, entry_text: &str, sources: &Sources) -> Option<Mistake> {
    let suites = suites_of_entry(config, entry_text);
    if suites.is_empty() {
        return Some(Mistake::unknown_test(NO_SUITE_MESSAGE, NO_SUITE_HELP));
    }
    let mut mistakes = Vec::new();
    for suite in suites {
        mistakes.push(mistake_for_suite(suite, entry_text, sources)?);
    }
    mistakes.into_iter().next()
}

fn mistake_for_suite(suite: NamedSuite, entry_text: &str, sources: &Sources) -> Option<Mistake> {
    if let Some(declared) = runner_of(suite.config).declared_tests(suite.config) {
        return mistake_among_declared(suite, entry_text, declared);
    }
    if !suite.names_are_paths() {
        return None;
    }
    let as_id = suite.config.without_prefix(entry_text);
    let path = path_of(as_id);
    if let Some(content) = sources.get(&suite.path(path)) {
        if as_id.contains("::") && may_have_any_test_names(content) {
            return None;
        }
        // A test's id needs no quoting, whatever its file is called, so it must not be parsed.
        let is_python = matches!(content, PathContent::Python(_) | PathContent::Unparsable(_));
        if is_python && path.contains([' ', '"', '\'', '\\']) {
            return mistake_in_name(suite, as_id, sources);
        }
    }

    match parse_and_validate(suite, entry_text) {
        Ok(query) => query
            .paths
            .iter()
            .find_map(|name| match query.globs.get(name) {
                Some(glob) => mistake_in_glob(suite, name, glob, sources),
                None => mistake_in_name(suite, name, sources),
            }),
        Err(message) => Some(Mistake {
            code: Code::BadSyntax,
            message,
            help: SYNTAX_HELP.into(),
        }),
    }
}

/// `declared` has the names of all the suite's tests.
fn mistake_among_declared(
    suite: NamedSuite,
    entry_text: &str,
    declared: Vec<&str>,
) -> Option<Mistake> {
    if declared.contains(&suite.config.without_prefix(entry_text)) {
        None
    } else if runner_of(suite.config).selects_declared_test(suite.config, entry_text) {
        mistake_if_suite_is_exact(suite)
    } else {
        Some(unknown_declared_test(suite, entry_text, declared))
    }
}

/// Whether a plugin or a `conftest.py` chooses the names of the file's tests.
fn may_have_any_test_names(content: &PathContent) -> bool {
    match content {
        PathContent::NotPython => true,
        PathContent::Python(file) => file.conftest_makes_tests,
        _ => false,
    }
}

fn parse_and_validate(suite: NamedSuite, entry_text: &str) -> Result<Query, String> {
    let query = suite.parse_entry(entry_text)?;
    for filter in &query.filters {
        if let Filter::Keyword(expression) | Filter::Marker(expression) = filter
            && !may_be_valid_expression(expression)
        {
            return Err(format!(
                "`{expression}` is not an expression of names, and, or, not and parentheses"
            ));
        }
    }
    Ok(query)
}

/// In an expression of `-k` or `-m`, operands and operators must alternate, and parentheses must
/// balance. An expression with a marker's arguments, as in `gpus(count=2)`, is left to pytest.
fn may_be_valid_expression(expression: &str) -> bool {
    if expression.trim().is_empty() || expression.contains('=') {
        return true;
    }
    let spaced = expression.replace('(', " ( ").replace(')', " ) ");
    let mut open_parentheses = 0;
    let mut expects_operand = true;
    for token in spaced.split_whitespace() {
        let starts_operand = !matches!(token, ")" | "and" | "or");
        if starts_operand != expects_operand {
            return false;
        }
        match token {
            "(" => open_parentheses += 1,
            ")" if open_parentheses == 0 => return false,
            ")" => open_parentheses -= 1,
            _ => {}
        }
        expects_operand = matches!(token, "(" | "not" | "and" | "or");
    }
    open_parentheses == 0 && !expects_operand
}
