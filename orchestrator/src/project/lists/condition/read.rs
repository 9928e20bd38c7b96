//! Parses a block's `condition` from YAML.

use super::rules::{Bound, Comparison, Condition, Predicate, Rule};
use crate::error::Diagnostic;
use crate::project::syntax::nearest::choices;
use crate::project::syntax::source::Source;
use crate::project::syntax::values::parse_finite_number;
use crate::project::syntax::yaml::{Node, Pair};

/// The keys of a condition. Each holds a group of rules, as a map from facts to requirements.
pub const GROUPS: [&str; 3] = ["terms", "ranges", "wildcards"];

/// A mistake in the requirement on one fact.
struct InvalidValue {
    line: u32,
    cause: String,
}

impl InvalidValue {
    fn expected(expectation: &str, found: &Node, line: u32) -> Self {
        Self {
            line,
            cause: format!("expected {expectation}, found {}", found.describe()),
        }
    }
}

impl Condition {
    /// Reads the keys of a condition. A wrong rule is left out, and its error is added to `errors`.
    pub fn read(groups: &[Pair], source: &Source, errors: &mut Vec<Diagnostic>) -> Self {
        let mut rules = Vec::new();
        for group in groups {
            let facts = match facts_in_group(group, source) {
                Ok(facts) => facts,
                Err(error) => {
                    errors.push(error);
                    continue;
                }
            };
            for fact in facts {
                match read_rule(&group.key, fact, source) {
                    Ok(rule) => rules.push(rule),
                    Err(error) => errors.push(error),
                }
            }
        }
        Self { rules }
    }
}

/// The pairs under `terms`, `ranges` or `wildcards`. A group with no value has none.
fn facts_in_group<'g>(group: &'g Pair, source: &Source) -> Result<&'g [Pair], Diagnostic> {
    let name = &*group.key;
    if !GROUPS.contains(&name) {
        let error = source.error(group.line, format!("unknown key `{name}` in a condition"));
        return Err(error.help(choices(name, GROUPS)));
    }
    if group.node.is_null() {
        return Ok(&[]);
    }
    group.node.map().ok_or_else(|| {
        let found = group.node.describe();
        let message = format!("`{name}` must be a map of facts, not {found}");
        source.error(group.line, message)
    })
}

fn read_rule(group: &str, fact: &Pair, source: &Source) -> Result<Rule, Diagnostic> {
    let predicate = match group {
        "terms" => read_values(&fact.node, str::to_owned).map(Predicate::Term),
        "wildcards" => read_values(&fact.node, compile_wildcard).map(Predicate::Wildcard),
        _ => read_bounds(&fact.node).map(Predicate::Range),
    };
    match predicate {
        Ok(accepted_values) => Ok(Rule {
            fact: fact.key.to_string(),
            predicate: accepted_values,
            location: Some(source.location(fact.line)),
        }),
        Err(InvalidValue { line, cause }) => {
            Err(source.error(line, format!("{group}.{}: {cause}", fact.key)))
        }
    }
}

/// Reads one scalar or a list of scalars, and converts each.
fn read_values<T>(node: &Node, convert: fn(&str) -> T) -> Result<Vec<T>, InvalidValue> {
    let mut values = Vec::new();
    for item in node.one_or_many() {
        match item.text() {
            Some(text) if !item.is_null() => values.push(convert(text)),
            _ => {
                let expectation = "a value or a list of values";
                return Err(InvalidValue::expected(expectation, item, item.line));
            }
        }
    }
    Ok(values)
}

fn read_bounds(node: &Node) -> Result<Vec<Bound>, InvalidValue> {
    let Some(pairs) = node.map() else {
        let expectation = "bounds such as {gte: 2}";
        return Err(InvalidValue::expected(expectation, node, node.line));
    };
    pairs.iter().map(read_bound).collect()
}

fn read_bound(pair: &Pair) -> Result<Bound, InvalidValue> {
    let comparison = match &*pair.key {
        "gt" => Comparison::Above,
        "gte" => Comparison::AtLeast,
        "lt" => Comparison::Below,
        "lte" => Comparison::AtMost,
        unknown => {
            return Err(InvalidValue {
                line: pair.line,
                cause: format!("`{unknown}` is not gt, gte, lt or lte"),
            });
        }
    };
    // YAML 1.1 allows underscores in numbers, as in `80_000`.
    let digits = pair.node.text().map(|text| text.replace('_', ""));
    let Some(limit) = digits.as_deref().and_then(parse_finite_number) else {
        return Err(InvalidValue::expected("a number", &pair.node, pair.line));
    };
    Ok(Bound { comparison, limit })
}

/// Compiles a glob as Python's `fnmatch` reads it: `**` is the same as `*`, and a `[` that is never
/// closed is an ordinary character.
fn compile_wildcard(text: &str) -> glob::Pattern {
    let mut chars: Vec<char> = text.chars().collect();
    chars.dedup_by(|a, b| *a == '*' && *b == '*');
    let with_single_stars: String = chars.into_iter().collect();
    if let Ok(pattern) = glob::Pattern::new(&with_single_stars) {
        return pattern;
    }
    let with_literal_brackets = with_single_stars.replace('[', "[[]");
    glob::Pattern::new(&with_literal_brackets).unwrap_or_default()
}
