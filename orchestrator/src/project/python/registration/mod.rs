//! Reads SGLang's `register_*_ci(...)` calls, by which a test file declares where it runs.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use tree_sitter::Node;

use super::literal::Literal;
use super::module::{Module, children, children_of_field, is_identifier_char, unparenthesised};
use crate::error::{Diagnostic, Location};
use crate::project::syntax::nearest::choices;
use crate::project::syntax::source::fail_if_any;

const PARAMETERS: [&str; 6] = [
    "est_time",
    "suite",
    "nightly",
    "disabled",
    "stage",
    "runner_config",
];
/// This many of the first parameters may also be given by position.
const MAX_POSITIONAL: usize = 4;

/// One call of a `register_*_ci` function.
#[derive(Clone, Debug, PartialEq)]
pub struct Registration {
    /// The hardware in the function's name, such as `cuda` for `register_cuda_ci`.
    pub hw: String,
    /// SGLang calls this a suite.
    pub context: String,
    pub nightly: bool,
    pub est_time: Duration,
    /// The reason why the file is disabled, which may be empty.
    pub disabled: Option<String>,
    pub location: Location,
}

/// Returns a file's registrations. As in SGLang, a call counts only if it uses the function's bare
/// name and is a top-level statement by itself.
pub fn read(file: &str, text: &str) -> Result<Vec<Registration>, Vec<Diagnostic>> {
    let Some(head) = head_with_registrations(text) else {
        return Ok(Vec::new());
    };
    let mut module = Module::parse(file, head);
    if module.root().has_error() {
        // The head may end in the middle of a statement, so only the whole file proves an error.
        module = Module::parse(file, text);
        if let Some(error) = module.syntax_error() {
            return Err(vec![error]);
        }
    }

    let mut registrations = Vec::new();
    let mut errors = Vec::new();
    for statement in children(module.root()) {
        if statement.kind() != "expression_statement" {
            continue;
        }
        let [expression] = children(statement)[..] else {
            continue;
        };
        let call = unparenthesised(expression);
        let Some(hardware) = hardware_of(module.field(call, "function")) else {
            continue;
        };
        match read_call(&module, call, hardware) {
            Ok(registration) => registrations.push(registration),
            Err(error) => errors.push(error),
        }
    }
    fail_if_any(errors)?;
    Ok(registrations)
}

/// Returns `cuda` for `register_cuda_ci`, and `None` for a name of any other form.
fn hardware_of(function: &str) -> Option<&str> {
    let hardware = function.strip_prefix("register_")?.strip_suffix("_ci")?;
    let is_identifier = !hardware.is_empty() && hardware.chars().all(is_identifier_char);
    is_identifier.then_some(hardware)
}

/// Returns the text up to the first top-level statement after the last mention of a
/// `register_*_ci` function. Parsing the rest of the file would take most of the time.
fn head_with_registrations(text: &str) -> Option<&str> {
    let last_mention = text
        .rmatch_indices("register_")
        .map(|(offset, _)| offset)
        .find(|&offset| starts_with_register_function(&text[offset..]))?;
    let next_statement = text[last_mention..]
        .match_indices('\n')
        .map(|(newline, _)| last_mention + newline + 1)
        .find(|&line_start| starts_top_level_statement(&text[line_start..]));
    Some(&text[..next_statement.unwrap_or(text.len())])
}

fn starts_with_register_function(text: &str) -> bool {
    let mut identifiers = text.split(|character| !is_identifier_char(character));
    identifiers.next().and_then(hardware_of).is_some()
}

fn starts_top_level_statement(line: &str) -> bool {
    line.starts_with(|character| is_identifier_char(character) || character == '@')
}

fn read_call(module: &Module, call: Node, hardware: &str) -> Result<Registration, Diagnostic> {
    let arguments = Arguments::read(module, call)?;
    let est_time = arguments.est_time()?;
    let nightly = arguments.nightly()?;
    let context = arguments.context()?;
    let disabled = arguments.string("disabled")?;
    Ok(Registration {
        hw: hardware.to_owned(),
        context,
        nightly,
        est_time,
        disabled,
        location: module.location(call),
    })
}

/// The arguments of one call.
struct Arguments<'t> {
    module: &'t Module<'t>,
    call: Node<'t>,
    by_parameter: BTreeMap<&'t str, Argument<'t>>,
}

struct Argument<'t> {
    expression: Node<'t>,
    value: Literal,
}

impl<'t> Arguments<'t> {
    fn read(module: &'t Module<'t>, call: Node<'t>) -> Result<Self, Diagnostic> {
        let mut arguments = Self {
            module,
            call,
            by_parameter: BTreeMap::new(),
        };
        for (position, node) in children_of_field(call, "arguments").into_iter().enumerate() {
            arguments
                .add(position, node)
                .map_err(|error| error.at(module.location(node)))?;
        }
        Ok(arguments)
    }

    fn add(&mut self, position: usize, node: Node<'t>) -> Result<(), Diagnostic> {
        let (name, expression) = self.parameter_and_expression(position, node)?;
        if !PARAMETERS.contains(&name) {
            let message = format!("a registration has no argument `{name}`");
            return Err(Diagnostic::new(message).help(choices(name, PARAMETERS)));
        }
        let Some(value) = Literal::of(self.module, expression) else {
            let help = "write the value out: the file is read, and not imported";
            return Err(Diagnostic::new(format!("`{name}` is not a literal")).help(help));
        };
        if self.by_parameter.contains_key(name) {
            return Err(Diagnostic::new(format!("`{name}` is given twice")).help("keep one"));
        }
        self.by_parameter
            .insert(name, Argument { expression, value });
        Ok(())
    }

    fn parameter_and_expression(
        &self,
        position: usize,
        node: Node<'t>,
    ) -> Result<(&'t str, Node<'t>), Diagnostic> {
        if node.kind() == "keyword_argument"
            && let Some(expression) = node.child_by_field_name("value")
        {
            return Ok((self.module.field(node, "name"), expression));
        }
        if matches!(node.kind(), "list_splat" | "dictionary_splat") {
            let error = Diagnostic::new("unpacked arguments are not literals");
            return Err(error.help("write each argument out"));
        }
        if position >= MAX_POSITIONAL {
            let message = format!("more than {MAX_POSITIONAL} positional arguments");
            return Err(Diagnostic::new(message).help("name the others"));
        }
        Ok((PARAMETERS[position], node))
    }

    fn est_time(&self) -> Result<Duration, Diagnostic> {
        let Some(value) = self.value("est_time") else {
            return Err(self.error_at_call(
                "the registration has no `est_time`",
                "give the seconds that the file takes",
            ));
        };
        let duration = match value {
            Literal::Number(seconds) => Duration::try_from_secs_f64(*seconds).ok(),
            _ => None,
        };
        duration.ok_or_else(|| self.wrong_value("est_time", "a number of seconds"))
    }

    fn nightly(&self) -> Result<bool, Diagnostic> {
        match self.value("nightly") {
            Some(Literal::Bool(nightly)) => Ok(*nightly),
            Some(_) => Err(self.wrong_value("nightly", "True or False")),
            None => Ok(false),
        }
    }

    fn context(&self) -> Result<String, Diagnostic> {
        let suite = self.string("suite")?;
        let stage = self.string("stage")?;
        let runner_config = self.string("runner_config")?;
        match (suite, stage, runner_config) {
            (Some(suite), None, None) => Ok(suite),
            (None, Some(stage), Some(runner_config)) => Ok(format!("{stage}-test-{runner_config}")),
            _ => Err(self.error_at_call(
                "the registration does not name one suite",
                "give either `suite`, or both `stage` and `runner_config`",
            )),
        }
    }

    fn string(&self, name: &str) -> Result<Option<String>, Diagnostic> {
        match self.value(name) {
            Some(Literal::Text(text)) => Ok(Some(text.clone())),
            Some(_) => Err(self.wrong_value(name, "a string")),
            None => Ok(None),
        }
    }

    /// Passing Python's `None` is the same as leaving the argument out.
    fn value(&self, name: &str) -> Option<&Literal> {
        match &self.by_parameter.get(name)?.value {
            Literal::None => None,
            value => Some(value),
        }
    }

    fn wrong_value(&self, name: &str, expected: &str) -> Diagnostic {
        let expression = self.by_parameter[name].expression;
        Diagnostic::new(format!("`{name}` must be {expected}"))
            .at(self.module.location(expression))
            .help("correct the value")
    }

    fn error_at_call(&self, message: &str, help: &str) -> Diagnostic {
        Diagnostic::new(message)
            .at(self.module.location(self.call))
            .help(help)
    }
}
