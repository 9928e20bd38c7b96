//! The rules for a suite's `commands`, and for their names, which are test ids.

use std::collections::HashMap;

use super::placeholders::IN_WORKER;
use super::validator::{KeyPath, MAX_NAME_BYTES, Validator, child_path};
use crate::error::Location;
use crate::project::config::command::{Command, without_parameters};
use crate::project::config::suite::{RunnerKind, Suite};
use crate::project::lists::entry::Entry;
use crate::project::python::device_masks::is_mask_variable;
use crate::project::syntax::yaml::Node;

impl Validator<'_> {
    pub fn check_commands(&mut self, suite_name: &str, suite: &Suite) {
        let at = |key| ["suites", suite_name, key];
        let is_command_suite = suite.runner == RunnerKind::Command;
        if is_command_suite && suite.commands.is_empty() {
            let help = "add `commands: {NAME: [program, --flag, value]}`";
            self.report(&at("runner"), "a command suite needs commands", help);
        } else if !is_command_suite && !suite.commands.is_empty() {
            let help = "add `runner: command`";
            self.report(&at("commands"), "is for command suites", help);
        }
        for (name, command) in suite.commands() {
            let path = ["suites", suite_name, "commands", name];
            if let Some(problem) = problem_in_name(name) {
                let help = "rename it, as in `train fsdp`, `e2e/train` or `train[tp2]`";
                self.report(&path, &format!("a command's name {problem}"), help);
            }
            self.check_command(&path, command);
        }
    }

    fn check_command(&mut self, path: &KeyPath, command: &Command) {
        let at = |key| child_path(path, key);
        self.check_has_program(path, &command.run);
        self.check_needs_no_shell(path);
        self.check_needs_no_shell(&at("run"));
        self.check_arguments(&at("run"), &command.run, IN_WORKER);
        self.check_env(&at("env"), &command.env, IN_WORKER);
        for (variable, value) in &command.env {
            // A mask of no devices only hides the part's own GPUs.
            if is_mask_variable(variable) && !matches!(value.as_str(), "" | "-1") {
                let path = child_path(&at("env"), variable);
                let help = "remove it, and give the command its number of `gpus` under `needs`";
                self.report(&path, "would reach the GPUs of other parts", help);
            }
        }
        if let Some(timeout) = command.timeout {
            self.check_not_zero(&at("timeout"), timeout);
        }
        if let Some(folder) = &command.working_dir {
            self.check_not_blank(&at("working_dir"), folder);
            self.check_template(&at("working_dir"), folder, IN_WORKER);
        }
        if let Some(junit) = &command.junit {
            self.check_not_blank(&at("junit"), junit);
            self.check_template(&at("junit"), junit, IN_WORKER);
            if junit.contains("**") {
                self.check_globs(&at("junit"), &[junit.replace('[', "[[]")]);
            }
        }
    }

    /// Refuses `&&` and `||` in the list of arguments at `path`, or in the lists inside that list.
    /// A script would ignore them and what follows them, and so pass without the second command.
    pub fn check_needs_no_shell(&mut self, path: &KeyPath) {
        let node = path.iter().try_fold(self.root, |node, key| node.get(key));
        let Some(items) = node.and_then(Node::list) else {
            return;
        };
        let mut arguments = items.iter().flat_map(Node::one_or_many);
        if arguments.any(is_shell_operator) {
            let message = "no shell reads `&&`, `||` or `!`, and an empty argument needs quotes";
            self.report(path, message, r#"for a shell, write [bash, -ec, "a && b"]"#);
        }
    }

    /// An entry or waiver for `train` covers `train[tp2]`, and an entry also covers `train/tp2`. If
    /// `train` were a command too, nothing could name that command alone.
    pub fn check_command_ids_are_distinct(&mut self) {
        let config = self.config;
        let mut suite_of_id = HashMap::new();
        for (suite_name, suite) in &config.suites {
            for (name, _) in suite.commands() {
                let id = format!("{}{name}", suite.prefix);
                if let Some(other) = suite_of_id.insert(id, suite_name) {
                    let path = ["suites", suite_name, "commands", name];
                    let message = format!("suite {other} has a command with the same id");
                    self.report(&path, &message, "give one of the suites a `prefix`");
                }
            }
        }
        for (suite_name, suite) in &config.suites {
            for (name, _) in suite.commands() {
                let mut group_ids = groups_of(name).map(|group| format!("{}{group}", suite.prefix));
                if let Some(other) = group_ids.find(|id| suite_of_id.contains_key(id)) {
                    let path = ["suites", suite_name, "commands", name];
                    let message =
                        format!("an entry for the command `{other}` would cover this too");
                    self.report(&path, &message, "rename one of them");
                }
            }
        }
    }
}

/// YAML reads an unquoted `&&` as an anchor and `!` as a tag, so both arrive as an empty value.
fn is_shell_operator(argument: &Node) -> bool {
    match argument.text() {
        Some("") => argument.is_null(),
        text => matches!(text, Some("&&" | "||")),
    }
}

/// The shorter names that stand for this command among others.
fn groups_of(name: &str) -> impl Iterator<Item = &str> {
    let folders = name.match_indices('/').map(|(end, _)| &name[..end]);
    folders
        .chain([without_parameters(name)])
        .filter(move |&group| group != name)
}

/// Completes the sentence "a command's name ...", if the name cannot be a test's id.
fn problem_in_name(name: &str) -> Option<String> {
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Some(format!("must have 1 to {MAX_NAME_BYTES} bytes"));
    }
    if name.contains(char::is_control) {
        return Some("cannot hold a control character".into());
    }
    // These mean a wildcard, a test inside a file, and the number of a repeated id.
    for reserved in ["*", "::", "[#"] {
        if name.contains(reserved) {
            return Some(format!("cannot hold `{reserved}`"));
        }
    }
    if name.starts_with(['-', '.', '/', '[']) || name.ends_with('/') {
        return Some("cannot start with `-`, `.`, `/` or `[`, or end with `/`".into());
    }
    match Entry::parse(name, Location::whole_file("")) {
        Ok(Some(entry)) if entry.text == name => None,
        _ => Some("cannot hold what a list reads as a marker, scope, comment or padding".into()),
    }
}

#[cfg(test)]
mod tests {
    use crate::project::config::Config;

    fn errors(commands: &str) -> String {
        let text = format!("suites:\n  a:\n    runner: command\n    commands: {commands}\n");
        let errors = Config::parse("ci-run.yml", &text).err().unwrap_or_default();
        let mut messages = String::new();
        for error in errors {
            assert!(error.location.is_some_and(|location| location.line >= 3));
            messages += &error.message;
        }
        messages
    }

    #[test]
    fn a_name_may_look_like_a_label_a_path_or_a_case() {
        for name in [
            "train fsdp",
            "a/b",
            "x.y",
            "e2e[tp2]",
            "run.py",
            "A, B (2 GPUs)",
        ] {
            assert_eq!(errors(&format!("{{'{name}': [true]}}")), "", "{name}");
        }
    }

    #[test]
    fn an_argument_may_be_empty_or_a_script() {
        assert_eq!(errors("{a: [sh, -c, 'a && b', '', null]}"), "");
    }

    #[test]
    fn wrong_commands_are_refused_with_their_line() {
        for (commands, cause) in [
            ("{}", "needs commands"),
            ("{a: []}", "is empty"),
            ("{a: bash run.sh}", "a list of arguments"),
            ("{a: [sh, a.sh, &&, sh, b.sh]}", "no shell"),
            ("{a: {run: [sh, a.sh, '&&', sh, b.sh]}}", "no shell"),
            ("{a: {env: {}}}", "run"),
            ("{a: {run: [x], cwd: y}}", "cwd"),
            ("{a: {run: [x], timeout: 0s}}", "is zero"),
            ("{a: {run: [x], junit: 'a**.xml'}}", "not a glob"),
            ("{a: [x, '{prot}']}", "{prot}"),
            (
                "{a: {run: [x], env: {CUDA_VISIBLE_DEVICES: 0}}}",
                "other parts",
            ),
            ("{'a*': [x]}", "cannot hold `*`"),
            ("{'a::b': [x]}", "cannot hold `::`"),
            ("{'-a': [x]}", "cannot start"),
            ("{'a SKIP': [x]}", "marker"),
            ("{'a # b': [x]}", "comment"),
            ("{' a': [x]}", "padding"),
            ("{a: [x], 'a[b]': [x]}", "would cover"),
            ("{a/b: [x], a: [x]}", "would cover"),
        ] {
            let messages = errors(commands);
            assert!(messages.contains(cause), "{commands}: {messages}");
        }
    }
}
