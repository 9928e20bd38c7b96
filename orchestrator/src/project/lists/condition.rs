//! The `condition` of a block: terms, ranges and wildcards that facts must pass.

use std::fmt;

use glob::MatchOptions;

use super::facts::{Facts, number};
use crate::error::{Diagnostic, Location};
use crate::project::syntax::nearest::choices;
use crate::project::syntax::source::Source;
use crate::project::syntax::yaml::{Node, Pair, boolean};

pub const GROUPS: [&str; 3] = ["terms", "ranges", "wildcards"];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition {
    pub rules: Vec<Rule>,
}

/// What a condition asks of one fact.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub fact: String,
    pub test: Test,
    /// `None` for a rule that registrations share.
    pub location: Option<Location>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Term(Vec<String>),
    Range(Vec<(Bound, f64)>),
    Wildcard(Vec<glob::Pattern>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    Above,
    AtLeast,
    Below,
    AtMost,
}

const BOUNDS: [(&str, Bound); 4] = [
    ("gt", Bound::Above),
    ("gte", Bound::AtLeast),
    ("lt", Bound::Below),
    ("lte", Bound::AtMost),
];

/// What becomes of a rule whose fact is not declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absent {
    Passes,
    /// `--match-exact`
    Fails,
}

impl Condition {
    pub fn matches(&self, facts: &Facts, absent: Absent) -> bool {
        self.rules.iter().all(|rule| rule.passes(facts, absent))
    }

    pub fn read(groups: &[Pair], source: &Source, errors: &mut Vec<Diagnostic>) -> Self {
        let mut rules = Vec::new();
        for Pair {
            key: group,
            line,
            node,
            ..
        } in groups
        {
            if !GROUPS.contains(&&**group) {
                let error = source.error(*line, format!("unknown key `{group}` in a condition"));
                errors.push(error.help(choices(group, GROUPS)));
                continue;
            }
            if node.map().is_none() && !node.is_null() {
                errors.push(source.error(
                    *line,
                    format!("`{group}` must be a map of facts, not {}", node.describe()),
                ));
            }
            for pair in node.map().unwrap_or_default() {
                match Test::read(group, &pair.node) {
                    Ok(test) => rules.push(Rule {
                        fact: pair.key.to_string(),
                        test,
                        location: Some(source.location(pair.line)),
                    }),
                    Err((line, cause)) => {
                        errors.push(source.error(line, format!("{group}.{}: {cause}", pair.key)))
                    }
                }
            }
        }
        Self { rules }
    }
}

impl Rule {
    pub fn passes(&self, facts: &Facts, absent: Absent) -> bool {
        facts
            .get(&self.fact)
            .map_or(absent == Absent::Passes, |value| self.test.accepts(value))
    }
}

impl Test {
    fn accepts(&self, value: &str) -> bool {
        match self {
            Self::Term(terms) => terms.iter().any(|term| same(term, value)),
            Self::Range(bounds) => number(value).is_some_and(|value| {
                bounds.iter().all(|&(bound, limit)| match bound {
                    Bound::Above => value > limit,
                    Bound::AtLeast => value >= limit,
                    Bound::Below => value < limit,
                    Bound::AtMost => value <= limit,
                })
            }),
            Self::Wildcard(globs) => {
                let options = MatchOptions {
                    case_sensitive: false,
                    ..MatchOptions::new()
                };
                globs.iter().any(|glob| glob.matches_with(value, options))
            }
        }
    }

    fn read(group: &str, node: &Node) -> Result<Self, (u32, String)> {
        let values = node
            .list()
            .unwrap_or(std::slice::from_ref(node))
            .iter()
            .map(|item| {
                let text = item.text().filter(|_| !item.is_null());
                text.ok_or_else(|| {
                    (
                        item.line,
                        format!(
                            "expected a value or a list of values, found {}",
                            item.describe()
                        ),
                    )
                })
            });
        Ok(match group {
            "terms" => Self::Term(
                values
                    .map(|text| text.map(str::to_owned))
                    .collect::<Result<_, _>>()?,
            ),
            "wildcards" => Self::Wildcard(
                values
                    .map(|text| text.map(wildcard))
                    .collect::<Result<_, _>>()?,
            ),
            _ => {
                let wrong = || {
                    (
                        node.line,
                        format!(
                            "expected bounds such as {{gte: 2}}, found {}",
                            node.describe()
                        ),
                    )
                };
                Self::Range(
                    node.map()
                        .ok_or_else(wrong)?
                        .iter()
                        .map(bound)
                        .collect::<Result<_, _>>()?,
                )
            }
        })
    }
}

/// Text is compared exactly; `True` is `true`, and `9` is `9.0`.
fn same(term: &str, value: &str) -> bool {
    term == value
        || boolean(term).is_some_and(|term| boolean(value) == Some(term))
        || number(term).is_some_and(|term| number(value) == Some(term))
}

fn bound(pair: &Pair) -> Result<(Bound, f64), (u32, String)> {
    let known = BOUNDS.iter().find(|(name, _)| *name == &*pair.key);
    let (_, bound) = known.ok_or_else(|| {
        (
            pair.line,
            format!("`{}` is not gt, gte, lt or lte", pair.key),
        )
    })?;
    let limit = pair
        .node
        .text()
        .and_then(|text| number(&text.replace('_', "")));
    Ok((
        *bound,
        limit.ok_or_else(|| {
            (
                pair.line,
                format!("expected a number, found {}", pair.node.describe()),
            )
        })?,
    ))
}

/// As in Python's fnmatch, `**` is `*`, and a `[` with no end is text.
fn wildcard(text: &str) -> glob::Pattern {
    let mut chars: Vec<char> = text.chars().collect();
    chars.dedup_by(|a, b| *a == '*' && *b == '*');
    let text = String::from_iter(chars);
    glob::Pattern::new(&text)
        .or_else(|_| glob::Pattern::new(&text.replace('[', "[[]")))
        .unwrap_or_default()
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Term(terms) => write!(f, "= {}", terms.join(" or ")),
            Self::Wildcard(globs) => {
                write!(
                    f,
                    "like {}",
                    globs
                        .iter()
                        .map(glob::Pattern::as_str)
                        .collect::<Vec<_>>()
                        .join(" or ")
                )
            }
            Self::Range(bounds) => {
                let bounds = bounds.iter().map(|(bound, limit)| match bound {
                    Bound::Above => format!("> {limit}"),
                    Bound::AtLeast => format!(">= {limit}"),
                    Bound::Below => format!("< {limit}"),
                    Bound::AtMost => format!("<= {limit}"),
                });
                f.write_str(&bounds.collect::<Vec<_>>().join(" and "))
            }
        }
    }
}
