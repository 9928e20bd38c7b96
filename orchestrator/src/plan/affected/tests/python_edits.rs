//! How far each kind of edit to a Python module reaches.

use std::collections::{BTreeMap, BTreeSet};

use super::support::{Files, candidate, pass, select};
use crate::plan::affected::record::{
    Conditions, Group, ModuleIndex, RanFunction, RecordBuilder, RecordedModule, Use,
};
use crate::project::python::definitions;

const PATH: &str = "library.py";

#[derive(Debug, PartialEq)]
enum Runs {
    /// Only the quickest test, to show that the module can be imported.
    OneImporter,
    /// The test that called `used`.
    Caller,
    EveryImporter,
}

/// Three tests have imported the module, and one of them has called `used`.
fn runs_after(old: &str, new: &str) -> Runs {
    let definitions = definitions::read(PATH, old).unwrap();
    let mut builder = RecordBuilder::default();
    let module = RecordedModule {
        names: BTreeSet::from(["library".to_owned()]),
        ..RecordedModule::new(PATH, old.to_owned(), &definitions)
    };
    let index = ModuleIndex::new(builder.modules.insert_full(PATH.to_owned(), module).0);
    let import = builder.add_use(Use::Import(index));
    let function = RanFunction {
        name: "used".to_owned(),
        hash: definitions.function("used").unwrap().hash.clone(),
        unreached: BTreeSet::new(),
    };
    let call = builder.add_use(Use::Function(index, function));
    let tests = [
        ("quickest", vec![import], 1.0),
        ("caller", vec![import, call], 2.0),
        ("bystander", vec![import], 3.0),
    ];
    let ids = tests.each_ref().map(|(id, ..)| *id);
    for (id, uses, seconds) in tests {
        let group = builder.groups.push(Group {
            uses,
            ..Group::default()
        });
        builder.tests.insert(id.to_owned(), pass(group, seconds));
    }
    let record = builder.finish(Conditions::default());
    let files = Files(BTreeMap::from([(PATH.to_owned(), new.to_owned())]));

    let decision = select(&ids.map(candidate), &record, &files).decision;

    match ids.map(|id| decision.pass_of(id).is_none()) {
        [true, false, false] => Runs::OneImporter,
        [false, true, false] => Runs::Caller,
        [true, true, true] => Runs::EveryImporter,
        other => panic!("of {ids:?}, these run: {other:?}"),
    }
}

/// Each edit replaces a text in the module.
fn assert_runs(module: &str, edits: &[(&str, &str)], expected: Runs) {
    for (from, to) in edits {
        assert!(module.contains(from), "{from}");
        let edited = module.replacen(from, to, 1);
        assert_eq!(runs_after(module, &edited), expected, "{from} -> {to}");
    }
}

const MODULE: &str = "\
from math import floor
BASE = 1
LIMIT = BASE + 1
OTHER = 3
class Shape:
    sides = 4
def used(x=5):
    return floor(LIMIT) + Shape.sides + x
def unused():
    return OTHER
";

#[test]
fn an_edit_that_the_caller_does_not_mention_runs_one_importer() {
    let edits = [
        ("BASE = 1", "BASE  =  1  # A comment."),
        ("OTHER = 3", "OTHER = 4"),
        ("return OTHER", "return None"),
        ("def unused()", "def unused(y)"),
        ("def unused()", "def added(): pass\ndef unused()"),
        ("def unused():\n    return OTHER\n", ""),
        ("BASE = 1", "import json\nBASE = 1"),
    ];
    assert_runs(MODULE, &edits, Runs::OneImporter);
}

#[test]
fn an_edit_that_a_name_leads_to_runs_the_caller() {
    let edits = [
        ("+ x", "- x"),
        ("x=5", "x=6"),
        ("BASE + 1", "BASE + 2"),
        ("BASE = 1", "BASE = 2"),
        ("import floor", "import ceil as floor"),
        ("sides = 4", "sides = 3"),
        ("def unused()", "def floor(x): pass\ndef unused()"),
    ];
    assert_runs(MODULE, &edits, Runs::Caller);
}

#[test]
fn an_edit_that_may_have_effects_runs_every_importer() {
    let edits = [
        ("OTHER = 3", "OTHER = 3\nprint(OTHER)"),
        ("OTHER = 3", "OTHER = open('file')"),
        ("OTHER = 3", "OTHER = 3\nimport plugin"),
        ("OTHER = 3", "OTHER = 3\nfrom math import *"),
        ("OTHER = 3", "OTHER = ("),
        ("def unused()", "def __getattr__(name)"),
    ];
    assert_runs(MODULE, &edits, Runs::EveryImporter);
}

#[test]
fn statements_may_swap_places_only_if_neither_can_tell() {
    let cases = [
        ("def a(): pass", "def b(): pass", Runs::OneImporter),
        ("def a(): pass", "OTHER = 2", Runs::OneImporter),
        ("import json", "import math", Runs::OneImporter),
        ("import plugin_a", "import plugin_b", Runs::EveryImporter),
        ("def a(): pass", "def a(x): pass", Runs::EveryImporter),
        ("def a(x=SIZE): pass", "SIZE = 2", Runs::EveryImporter),
        (
            "class A(Base): pass",
            "class B(Base): pass",
            Runs::EveryImporter,
        ),
        (
            "class A: n = count()",
            "class B: n = count()",
            Runs::EveryImporter,
        ),
    ];
    let start = "SIZE = 1\nclass Base: pass\ndef used(): pass\n";
    for (first, second, expected) in cases {
        let old = format!("{start}{first}\n{second}\n");
        let new = format!("{start}{second}\n{first}\n");
        assert_eq!(runs_after(&old, &new), expected, "{first}; {second}");
    }
}
