"""The schemas take what the binary takes, and refuse what it refuses."""

import json

import pytest
import yaml
from jsonschema import Draft7Validator
from scratch import REPOSITORY

SUITE = "suites: {py: {root: tests}}\n"
LIST = "version: 0.0.1\nl0:\n"


def validator(project, *kind):
    schema = json.loads(project.call("schema", *kind).stdout)
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def test_the_files_of_this_repository_are_valid(project):
    validator(project).validate(yaml.safe_load((REPOSITORY / "ci/ci-run.yml").read_text()))
    lists, files = validator(project, "lists"), list(REPOSITORY.glob("test-db/*.yml"))
    assert files
    for file in files:
        lists.validate(yaml.safe_load(file.read_text()))


@pytest.mark.parametrize(
    ("right", "text"),
    [
        (True, "suites: {py: {args: [--port, 8000], env: {FAST: true}}}"),
        (True, "suites:\n  py:\nneeds:\n"),
        (True, SUITE + "retries: 2\ntimeout: 1h 30m"),
        (True, SUITE + "retries: {count: 2, delay: 30s}\nneeds: [{tests: ['*'], gpu_memory: 1.5 GiB}]"),
        (True, SUITE + "stages: {A: {gpu: 5090, facts: {a: null, b: 9.0}, suite_args: {py: [-q]}}}"),
        (False, "version: 1"),
        (False, SUITE + "version: 2"),
        (False, SUITE + "timeout: 60"),
        (False, SUITE + "needs: [{tests: ['*'], gpu_memory: '10'}]"),
        (False, SUITE + "stages: {A: {split: 2}}"),
        (False, SUITE + "stages: {A: {parts: 0}}"),
        (False, "suites: {py: {runner: nose}}"),
        (False, "suites: {py: {args: -q}}"),
    ],
)
def test_schema_and_binary_agree_on_a_project_file(project, right, text):
    project.write("ci-run.yml", text)
    project.call("check", "--static", code=0 if right else 2)
    assert validator(project, "project").is_valid(yaml.safe_load(text)) == right


@pytest.mark.parametrize(
    ("right", "text"),
    [
        (True, LIST + "- {condition: {terms: {a: [1, true]}, ranges: {b: {gt: 8.9}}, wildcards: }, tests: [t]}"),
        (True, "name: qa\ntests:\n- {case: t, gpus: 8}"),
        (False, "l0: []"),
        (False, LIST + "- {tests: [t]}"),
        (False, LIST + "- {condition: {range: {}}, tests: [t]}"),
        (False, LIST + "- {condition: {ranges: {b: {min: 1}}}, tests: [t]}"),
        (False, LIST + "- {condition: {}, terms: {a: b}, tests: [t]}"),
        (False, LIST + "- condition: {}\n  tests:\n  - t[a: b]"),
    ],
)
def test_schema_and_binary_agree_on_a_list(project, right, text):
    project.call("list", "-d", project.write("one.yml", text), code=0 if right else 2)
    assert validator(project, "lists").is_valid(yaml.safe_load(text)) == right
