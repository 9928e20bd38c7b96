//! SGLang's `register_*_ci(...)` calls, by which a test file says where it runs.

use std::collections::BTreeMap;
use std::time::Duration;

use tree_sitter::Node;

use super::literal::Literal;
use super::{Module, children, is_in_name};
use crate::error::{Diagnostic, Location};
use crate::project::syntax::nearest::choices;
use crate::project::syntax::source::none;

/// The first four may also be given by position.
const PARAMETERS: [&str; 6] = [
    "est_time",
    "suite",
    "nightly",
    "disabled",
    "stage",
    "runner_config",
];
const POSITIONAL: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Registration {
    /// `cuda` for `register_cuda_ci`.
    pub hw: String,
    /// SGLang's suite.
    pub context: String,
    pub nightly: bool,
    pub est_time: Duration,
    /// The reason, which may be empty.
    pub disabled: Option<String>,
    pub location: Location,
}

/// As in SGLang, a call counts only by its bare name, as a statement of its own at the top level.
pub fn read(file: &str, text: &str) -> Result<Vec<Registration>, Vec<Diagnostic>> {
    let Some(head) = head(text) else {
        return Ok(Vec::new());
    };
    let mut module = Module::parse(file, head);
    if module.root().has_error() {
        module = Module::parse(file, text);
        none(Vec::from_iter(module.syntax_error()))?;
    }
    let (mut found, mut errors) = (Vec::new(), Vec::new());
    for statement in children(module.root())
        .into_iter()
        .filter(|node| node.kind() == "expression_statement")
    {
        let [expression] = children(statement)[..] else {
            continue;
        };
        let call = super::unparenthesised(expression);
        if let Some(hw) = backend(module.field(call, "function")) {
            match registration(&module, call, hw) {
                Ok(one) => found.push(one),
                Err(error) => errors.push(error),
            }
        }
    }
    none(errors).map(|()| found)
}

fn backend(callee: &str) -> Option<&str> {
    let hw = callee.strip_prefix("register_")?.strip_suffix("_ci")?;
    (!hw.is_empty() && hw.chars().all(is_in_name)).then_some(hw)
}

/// Up to the first statement after the last mention of such a function. Parsing the rest would take most of the time.
fn head(text: &str) -> Option<&str> {
    let names_one = |at: &usize| {
        text[*at..]
            .split(|c| !is_in_name(c))
            .next()
            .and_then(backend)
            .is_some()
    };
    let last = text
        .match_indices("register_")
        .map(|(at, _)| at)
        .filter(names_one)
        .last()?;
    let mut lines = text[last..]
        .match_indices('\n')
        .map(|(at, _)| last + at + 1);
    let next = lines.find(|&at| text[at..].starts_with(|c| is_in_name(c) || c == '@'));
    Some(&text[..next.unwrap_or(text.len())])
}

fn registration(module: &Module, call: Node, hw: &str) -> Result<Registration, Diagnostic> {
    let given = arguments(module, call)?;
    let location = module.location(call);
    let refuse = |message: &str, help| Diagnostic::new(message).at(location.clone()).help(help);
    let wrong = |name: &str, kind: &str| {
        let node = given[name].0;
        Diagnostic::new(format!("`{name}` must be {kind}"))
            .at(module.location(node))
            .help("correct the value")
    };
    let value = |name: &str| {
        given
            .get(name)
            .map(|(_, value)| value)
            .filter(|value| **value != Literal::None)
    };
    let text = |name: &str| match value(name) {
        Some(Literal::Text(text)) => Ok(Some(text.clone())),
        Some(_) => Err(wrong(name, "a string")),
        None => Ok(None),
    };
    let est_time = match value("est_time") {
        Some(Literal::Number(seconds)) => Duration::try_from_secs_f64(*seconds).ok(),
        Some(_) => None,
        None => {
            return Err(refuse(
                "the registration has no `est_time`",
                "give the seconds that the file takes",
            ));
        }
    };
    let est_time = est_time.ok_or_else(|| wrong("est_time", "a number of seconds"))?;
    let nightly = match value("nightly") {
        Some(Literal::Bool(nightly)) => *nightly,
        Some(_) => return Err(wrong("nightly", "True or False")),
        None => false,
    };
    let context = match (text("suite")?, text("stage")?, text("runner_config")?) {
        (Some(suite), None, None) => suite,
        (None, Some(stage), Some(runner)) => format!("{stage}-test-{runner}"),
        _ => {
            let help = "give either `suite`, or both `stage` and `runner_config`";
            return Err(refuse("the registration does not name one suite", help));
        }
    };
    Ok(Registration {
        hw: hw.to_owned(),
        context,
        nightly,
        est_time,
        disabled: text("disabled")?,
        location,
    })
}

fn arguments<'t>(
    module: &Module<'t>,
    call: Node<'t>,
) -> Result<BTreeMap<&'t str, (Node<'t>, Literal)>, Diagnostic> {
    let mut given = BTreeMap::new();
    let all = call
        .child_by_field_name("arguments")
        .map(children)
        .unwrap_or_default();
    for (position, argument) in all.into_iter().enumerate() {
        let refuse = |message: String, help: &str| {
            Diagnostic::new(message)
                .at(module.location(argument))
                .help(help)
        };
        let (name, node) = match (argument.kind(), argument.child_by_field_name("value")) {
            ("keyword_argument", Some(value)) => (module.field(argument, "name"), value),
            ("list_splat" | "dictionary_splat", _) => {
                return Err(refuse(
                    "unpacked arguments are not literals".into(),
                    "write each argument out",
                ));
            }
            _ if position < POSITIONAL => (PARAMETERS[position], argument),
            _ => {
                return Err(refuse(
                    format!("more than {POSITIONAL} positional arguments"),
                    "name the others",
                ));
            }
        };
        if !PARAMETERS.contains(&name) {
            return Err(refuse(
                format!("a registration has no argument `{name}`"),
                &choices(name, PARAMETERS),
            ));
        }
        let value = Literal::of(module, node).ok_or_else(|| {
            refuse(
                format!("`{name}` is not a literal"),
                "write the value out: the file is read, and not imported",
            )
        })?;
        if given.insert(name, (node, value)).is_some() {
            return Err(refuse(format!("`{name}` is given twice"), "keep one"));
        }
    }
    Ok(given)
}
