"""The JSON Schemas that `ci-run schema` prints accept what the binary accepts, and refuse what it refuses."""

import json

import pytest
import yaml
from jsonschema import Draft7Validator
from scratch import REPOSITORY

# The valid beginnings of a project file and of a list.
SUITES = "suites: {py: {root: tests}}\n"
LIST_HEAD = "version: 0.0.1\nl0:\n"


def validator(project, *args):
    """A validator for the output of `ci-run schema ARGS`."""
    schema = json.loads(project.call("schema", *args).stdout)
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def test_the_project_file_and_lists_of_this_repository_are_valid(project):
    validator(project).validate(yaml.safe_load((REPOSITORY / "ci/ci-run.yml").read_text()))

    list_validator = validator(project, "lists")
    list_files = list(REPOSITORY.glob("test-db/*.yml"))
    assert list_files
    for file in list_files:
        list_validator.validate(yaml.safe_load(file.read_text()))


@pytest.mark.parametrize(
    ("is_valid", "text"),
    [
        (True, "suites: {py: {args: [--port, 8000], env: {FAST: true}}}"),
        (True, "suites:\n  py:\nneeds:\n"),
        (True, SUITES + "retries: 2\ntimeout: 1h 30m"),
        (True, SUITES + "retries: {count: 2, delay: 30s}\nneeds: [{tests: ['*'], gpu_memory: 1.5 GiB}]"),
        (True, SUITES + "stages: {A: {gpu: 5090, facts: {a: null, b: 9.0}, suite_args: {py: [-q]}}}"),
        (False, "version: 1"),
        (False, SUITES + "version: 2"),
        (False, SUITES + "timeout: 60"),
        (False, SUITES + "needs: [{tests: ['*'], gpu_memory: '10'}]"),
        (False, SUITES + "stages: {A: {split: 2}}"),
        (False, SUITES + "stages: {A: {parts: 0}}"),
        (False, "suites: {py: {runner: nose}}"),
        (False, "suites: {py: {args: -q}}"),
    ],
)
def test_schema_and_binary_agree_on_a_project_file(project, is_valid, text):
    project.write("ci-run.yml", text)

    project.call("check", "--static", code=0 if is_valid else 2)
    assert validator(project, "project").is_valid(yaml.safe_load(text)) == is_valid


@pytest.mark.parametrize(
    ("is_valid", "text"),
    [
        (True, LIST_HEAD + "- {condition: {terms: {a: [1, true]}, ranges: {b: {gt: 8.9}}, wildcards: }, tests: [t]}"),
        (True, "name: qa\ntests:\n- {case: t, gpus: 8}"),
        (False, "l0: []"),
        (False, LIST_HEAD + "- {tests: [t]}"),
        (False, LIST_HEAD + "- {condition: {range: {}}, tests: [t]}"),
        (False, LIST_HEAD + "- {condition: {ranges: {b: {min: 1}}}, tests: [t]}"),
        (False, LIST_HEAD + "- {condition: {}, terms: {a: b}, tests: [t]}"),
        (False, LIST_HEAD + "- condition: {}\n  tests:\n  - t[a: b]"),
    ],
)
def test_schema_and_binary_agree_on_a_list(project, is_valid, text):
    file = project.write("one.yml", text)

    project.call("list", "-d", file, code=0 if is_valid else 2)
    assert validator(project, "lists").is_valid(yaml.safe_load(text)) == is_valid
