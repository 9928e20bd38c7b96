//! Tests that a later class or function of the same name hides from every runner.

use super::finding::{Code, Finding};
use crate::project::python::outline::{Definition, Scope};
use crate::project::python::sources::{Seen, Sources};

/// `collected(name)` says that a test or its class has this name, which settles custom naming rules.
pub fn check(sources: &Sources, collected: &dyn Fn(&str) -> bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    for seen in sources.values() {
        if let Seen::Python { outline, .. } = seen {
            search(&outline.scope, collected, &mut findings);
        }
    }
    findings
}

fn search(scope: &Scope, collected: &dyn Fn(&str) -> bool, findings: &mut Vec<Finding>) {
    for (first, second) in scope
        .replaced()
        .into_iter()
        .filter(|(first, _)| is_test(first, collected))
    {
        let message = format!(
            "`{}` hides the one on line {}, which never runs",
            second.name, first.location.line
        );
        findings.push(Code::ShadowedTest.at(
            &second.location,
            message,
            "rename one of the two, or join them",
        ));
    }
    for class in scope
        .definitions
        .iter()
        .filter_map(|one| one.class.as_ref())
    {
        search(&class.scope, collected, findings);
    }
}

fn is_test(definition: &Definition, collected: &dyn Fn(&str) -> bool) -> bool {
    let by_default = match &definition.class {
        Some(class) => {
            definition.name.starts_with("Test")
                || class.bases.iter().any(|base| base.ends_with("TestCase"))
        }
        None => definition.name.starts_with("test"),
    };
    (by_default || collected(&definition.name))
        && !definition
            .decorators
            .iter()
            .any(|name| name.ends_with("fixture"))
}
