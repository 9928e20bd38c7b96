"""ci-run as a step of GitHub Actions: annotations, the step summary, and tests that must not control the job."""

import json
import re
from dataclasses import dataclass
from urllib.parse import unquote

import pytest

# A test whose id and output are full of Markdown and of workflow commands.
NOISY_TEST = r"""
import pytest

@pytest.mark.parametrize("text", ["@all #1 <b> [a](b) `|` 100%, ##[error]forged"])
def test_noisy(text):
    print("\n::error::forged\n  ::add-mask::x\nso ##[warning]forged\n```\n</details> @all", end="")
    assert not text
"""
NOISY_ID = "test_a.py::test_noisy[@all #1 <b> [a](b) `|` 100%, ##[error]forged]"

SUMMARY_LIMIT_BYTES = 1 << 20


@pytest.fixture(autouse=True)
def summary(project, tmp_path):
    """Gives the project the variables of a step. Returns the file for the step's summary."""
    file = tmp_path / "summary.md"
    project.env.update(GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(file), GITHUB_WORKSPACE=str(tmp_path))
    return file


@dataclass
class WorkflowCommand:
    name: str
    properties: dict
    message: str


def parse_command(line):
    """Reads `::name key=value::message`, or the older `##[name key=value]message`, which may stand anywhere."""
    match = re.match(r"\s*::([\w-]+) ?(.*?)::(.*)", line) or re.search(r"##\[([\w-]+) ?(.*?)](.*)", line)
    if not match:
        return None
    name, properties_text, message = match.groups()
    properties = {}
    for pair in filter(None, properties_text.split(",")):
        key, _, value = pair.partition("=")
        properties[key] = unquote(value)
    return WorkflowCommand(name, properties, unquote(message))


def workflow_commands(output):
    """The commands that GitHub's runner would carry out. It ignores those from `stop-commands` to the resume token."""
    commands = []
    resume_token = None
    for command in filter(None, map(parse_command, output.splitlines())):
        if resume_token:
            if command.name == resume_token:
                resume_token = None
        elif command.name == "stop-commands":
            resume_token = command.message
        else:
            commands.append(command)
    assert resume_token is None
    return commands


def without_code(markdown):
    """Removes code spans and fenced blocks, each of which ends with as many backticks as it begins with."""
    return re.sub(r"(?s)(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", markdown)


@pytest.mark.parametrize("command", [["run"], ["run", "-s"], ["pipeline", "--detailed-log"]], ids=" ".join)
def test_a_failure_is_annotated_and_output_is_taken_neither_for_commands_nor_for_markdown(project, summary, command):
    project.write("tests/test_a.py", NOISY_TEST)
    project.configure(suite={"setup": [["printf", "::error::forged\\nopen line"]]})
    verb, *flags = command

    run = project.run(*flags, verb=verb, code=1)

    assert not workflow_commands(run.stdout)
    [annotation] = workflow_commands(run.stderr)
    assert annotation.name == "error"
    assert annotation.properties["file"] == "project/tests/test_a.py"
    assert annotation.properties["title"].endswith(NOISY_ID)
    assert "assert not" in annotation.message
    if "-s" not in flags:
        assert annotation.properties["line"] == "6"

    markdown = summary.read_text()
    assert markdown.count("**failed** `") == 1
    assert "@all #1 <b>" in markdown
    prose = without_code(markdown)
    assert not re.search(r"@|#|<b>|\[|forged", prose)
    assert prose.count("</details>") == prose.count("<details>")


def test_githubs_limits_on_annotations_and_on_the_summary_are_kept(project, summary):
    loud_failures = [f"def test_{number}():\n    print('é' * 9000)\n    assert False\n" for number in range(12)]
    project.write("tests/test_a.py", "".join(loud_failures))
    summary.write_text("x" * (SUMMARY_LIMIT_BYTES - 20_000))

    run = project.run("--json", code=1)

    assert json.loads(run.stdout)["verdict"] == "failed"
    messages = [command.message for command in workflow_commands(run.stderr)]
    assert len(messages) == 10
    assert max(map(len, messages)) <= 4096
    assert messages[-1] == "and 3 more errors"
    assert summary.stat().st_size <= SUMMARY_LIMIT_BYTES
    assert "Left out: " in without_code(summary.read_text())


def test_merge_annotates_the_tests_of_a_missing_part(project, summary):
    project.passing(4)
    part = project.run("--parts", 2, "--part", 0)
    assert not workflow_commands(part.text)
    assert "| passed" in summary.read_text()

    merged = project.merge(part.folder / "plan.json", part.folder, code=1)

    assert any(
        command.properties["title"] == "not_run in Unit: test_a.py::test_02 and 1 more"
        for command in workflow_commands(merged.stderr)
    )
    assert "2 passed, 2 not_run" in summary.read_text()


def test_bad_input_is_annotated_at_its_line(project):
    project.write("ci-run.yml", "version: 1\nsuits: {}\n")

    [annotation] = workflow_commands(project.run(code=2).stderr)

    assert annotation.properties["file"] == "project/ci-run.yml"
    assert annotation.properties["line"] == "2"


def test_a_summary_that_cannot_be_written_changes_no_verdict(project, summary):
    project.passing(1)
    summary.mkdir()

    assert "cannot write the step summary" in project.run().stderr


def test_a_test_cannot_set_the_outputs_or_variables_of_the_job(project, tmp_path):
    variables = ["GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE"]
    for name in variables:
        project.env[name] = str(tmp_path / name)
    project.write(
        "tests/test_a.py",
        f"""
        import os, pathlib
        def test_writes():
            for name in {variables}:
                pathlib.Path(os.environ[name]).write_text("a=b")
        """,
    )

    artifacts = project.run().folder / "part0/artifacts"

    for name in variables:
        assert not (tmp_path / name).exists()
    assert {file.name for file in artifacts.iterdir()} == set(variables)
