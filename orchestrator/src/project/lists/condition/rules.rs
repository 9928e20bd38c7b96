//! The rules of a condition, and how they are evaluated against facts.

use std::fmt;

use glob::MatchOptions;

use crate::error::Location;
use crate::project::lists::facts::Facts;
use crate::project::syntax::values::parse_finite_number;
use crate::project::syntax::yaml::parse_boolean;

/// Rules that must all pass. A condition with no rules always matches.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition {
    pub rules: Vec<Rule>,
}

/// A requirement on one fact.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub fact: String,
    pub predicate: Predicate,
    /// `None` in a block of registrations, whose rules are not written in any one place.
    pub location: Option<Location>,
}

/// The requirement on a fact's value.
#[derive(Clone, Debug, PartialEq)]
pub enum Predicate {
    /// From `terms`: the value equals one of these.
    Term(Vec<String>),
    /// From `ranges`: the value is a number within all of these bounds.
    Range(Vec<Bound>),
    /// From `wildcards`: the whole value matches one of these globs, ignoring case.
    Wildcard(Vec<glob::Pattern>),
}

/// One end of a range, such as `gte: 2`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bound {
    pub comparison: Comparison,
    pub limit: f64,
}

/// How a value must compare with the limit of a [`Bound`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Comparison {
    Above,
    AtLeast,
    Below,
    AtMost,
}

/// Whether a rule passes if its fact is not declared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingFact {
    /// The usual behaviour.
    Passes,
    /// The behaviour of `--match-exact`.
    Fails,
}

impl Condition {
    pub fn matches(&self, facts: &Facts, missing_fact: MissingFact) -> bool {
        self.rules
            .iter()
            .all(|rule| rule.passes(facts, missing_fact))
    }
}

impl Rule {
    pub fn passes(&self, facts: &Facts, missing_fact: MissingFact) -> bool {
        match facts.get(&self.fact) {
            Some(value) => self.predicate.accepts(value),
            None => missing_fact == MissingFact::Passes,
        }
    }
}

impl Predicate {
    fn accepts(&self, value: &str) -> bool {
        match self {
            Self::Term(terms) => terms.iter().any(|term| is_same_value(term, value)),
            Self::Range(bounds) => match parse_finite_number(value) {
                Some(value) => bounds.iter().all(|bound| bound.accepts(value)),
                None => false,
            },
            Self::Wildcard(globs) => {
                let options = MatchOptions {
                    case_sensitive: false,
                    ..MatchOptions::new()
                };
                globs.iter().any(|glob| glob.matches_with(value, options))
            }
        }
    }
}

impl Bound {
    fn accepts(&self, value: f64) -> bool {
        match self.comparison {
            Comparison::Above => value > self.limit,
            Comparison::AtLeast => value >= self.limit,
            Comparison::Below => value < self.limit,
            Comparison::AtMost => value <= self.limit,
        }
    }
}

/// Text must be equal exactly. Booleans and numbers are compared by value, so `True` equals `true`
/// and `9` equals `9.0`.
fn is_same_value(term: &str, value: &str) -> bool {
    term == value
        || parse_boolean(term).is_some_and(|term| parse_boolean(value) == Some(term))
        || parse_finite_number(term).is_some_and(|term| parse_finite_number(value) == Some(term))
}

impl fmt::Display for Predicate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Term(terms) => write!(f, "= {}", terms.join(" or ")),
            Self::Wildcard(globs) => {
                let globs: Vec<_> = globs.iter().map(glob::Pattern::as_str).collect();
                write!(f, "like {}", globs.join(" or "))
            }
            Self::Range(bounds) => {
                let bounds: Vec<_> = bounds.iter().map(Bound::to_string).collect();
                f.write_str(&bounds.join(" and "))
            }
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let operator = match self.comparison {
            Comparison::Above => ">",
            Comparison::AtLeast => ">=",
            Comparison::Below => "<",
            Comparison::AtMost => "<=",
        };
        write!(f, "{operator} {}", self.limit)
    }
}
