//! Finds tests that no runner sees, because a later class or function has the same name.

use std::collections::HashSet;

use crate::plan::check::finding::{Code, Finding};
use crate::project::python::outline::{Definition, Scope, redefinitions};
use crate::project::python::sources::{PathContent, Sources};

/// `collected_names` holds the names of the collected functions and classes. They reveal the tests
/// of a project that has changed pytest's naming rules.
pub fn check(sources: &Sources, collected_names: &HashSet<&str>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for content in sources.values() {
        if let PathContent::Python(file) = content {
            findings.extend(check_scope(&file.outline.scope, collected_names));
        }
    }
    findings
}

fn check_scope(scope: &Scope, collected_names: &HashSet<&str>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for redefinition in redefinitions(scope) {
        if is_test(redefinition.earlier, collected_names) {
            findings.push(shadowed_test(redefinition.earlier, redefinition.later));
        }
    }
    for definition in &scope.definitions {
        if let Some(class) = &definition.class {
            findings.extend(check_scope(&class.scope, collected_names));
        }
    }
    findings
}

fn shadowed_test(earlier: &Definition, later: &Definition) -> Finding {
    let message = format!(
        "`{}` hides the one on line {}, which never runs",
        later.name, earlier.location.line
    );
    let help = "rename one of the two, or join them";
    Finding::new(Code::ShadowedTest, &later.location, message, help)
}

fn is_test(definition: &Definition, collected_names: &HashSet<&str>) -> bool {
    let is_fixture = definition
        .decorators
        .iter()
        .any(|decorator| decorator.ends_with("fixture"));
    if is_fixture {
        return false;
    }
    is_test_by_default_rules(definition) || collected_names.contains(definition.name.as_str())
}

fn is_test_by_default_rules(definition: &Definition) -> bool {
    match &definition.class {
        Some(class) => {
            let is_test_case = class.bases.iter().any(|base| base.ends_with("TestCase"));
            definition.name.starts_with("Test") || is_test_case
        }
        None => definition.name.starts_with("test"),
    }
}
