"""`--part auto`, and what a step of GitHub Actions is told."""

import json
import re
from urllib.parse import unquote

import pytest

GITLAB = {"GITLAB_CI": "true", "CI_NODE_INDEX": "2", "CI_NODE_TOTAL": "3"}
BUILDKITE = {"BUILDKITE_PARALLEL_JOB": "1", "BUILDKITE_PARALLEL_JOB_COUNT": "3"}
ALONE_ON_GITLAB = {"GITLAB_CI": "true", "CI_NODE_TOTAL": "1"}

NOISY = r"""
import pytest

@pytest.mark.parametrize("text", ["@all #1 <b> [a](b) `|` 100%, ##[error]forged"])
def test_noisy(text):
    print("\n::error::forged\n  ::add-mask::x\nso ##[warning]forged\n```\n</details> @all", end="")
    assert not text
"""


def split(project, variables, *flags, code=0):
    durations = project.write("times.json", json.dumps({"a": 3, "b": 2, "c": 1}))
    env = {**project.env, **variables}
    return project.call("split", "--durations", durations, "--part", "auto", *flags, env=env, code=code)


@pytest.mark.parametrize(
    ("variables", "flags", "ids"),
    [
        (GITLAB, [], "b"),
        (BUILDKITE, ["--parts", 3], "b"),
        ({"CIRCLE_NODE_INDEX": " 1\r", "CIRCLE_NODE_TOTAL": "3"}, [], "b"),
        ({"SLURM_ARRAY_TASK_ID": "1", "SLURM_ARRAY_TASK_COUNT": "1", **ALONE_ON_GITLAB}, ["--parts", 3], "b"),
        ({"JOB_COMPLETION_INDEX": "1", "CIRCLE_NODE_INDEX": ""}, ["--parts", 3], "b"),
        (ALONE_ON_GITLAB, [], "abc"),
    ],
)
def test_each_system_gives_the_part(project, variables, flags, ids):
    assert split(project, variables, *flags).stdout.split() == list(ids)


def test_bazel_hears_that_only_its_shard_ran(project, tmp_path):
    variables = {"TEST_SHARD_INDEX": "1", "TEST_TOTAL_SHARDS": "3", "TEST_SHARD_STATUS_FILE": str(tmp_path / "status")}
    assert split(project, variables).stdout == "b\n"
    assert (tmp_path / "status").exists()


@pytest.mark.parametrize(
    ("variables", "flags", "cause"),
    [
        ({}, [], "no CI system"),
        (GITLAB, ["--parts", 4], "CI_NODE_TOTAL is 3, but the plan's parts number 4"),
        (ALONE_ON_GITLAB, ["--parts", 4], "CI_NODE_TOTAL is 1"),
        ({**GITLAB, "CI_NODE_INDEX": "0"}, [], "counts from 1"),
        ({**GITLAB, "GITLAB_CI": ""}, [], "without GITLAB_CI"),
        ({**GITLAB, "CI_NODE_TOTAL": "9999999"}, [], "4096 parts at most"),
        ({**GITLAB, **BUILDKITE}, [], "both CI_NODE_INDEX and BUILDKITE_PARALLEL_JOB"),
        ({**BUILDKITE, "BUILDKITE_PARALLEL_JOB": "3"}, [], "none of the jobs"),
        ({**BUILDKITE, "BUILDKITE_PARALLEL_JOB": "%n"}, [], "no whole number"),
        ({"BUILDKITE_PARALLEL_JOB": "1"}, [], "BUILDKITE_PARALLEL_JOB_COUNT is not"),
        ({"SLURM_ARRAY_TASK_ID": "3"}, ["--parts", 3], "from 0 to 2"),
        ({"SLURM_ARRAY_TASK_ID": "0"}, [], "give --parts"),
        ({"GITHUB_ACTIONS": "true"}, [], "matrix.part"),
    ],
)
def test_doubtful_variables_are_refused(project, variables, flags, cause):
    assert cause in split(project, variables, *flags, code=2).stderr


def test_the_total_is_the_number_of_parts_unless_a_plan_differs(project):
    project.passing(6)
    project.env.update(GITLAB)
    planned = project.json("plan", "--parts", 3)["parts"][1]["tests"]
    assert list(project.run("--part", "auto").rows) == planned == project.started()

    plan = project.write("plan.json", project.call("plan", "--parts", 2, "--json").stdout)
    project.configure(suite={"setup": [["touch", "built"]]})
    assert "CI_NODE_TOTAL is 3" in project.run("--plan", plan, "--part", "auto", code=2).stderr
    assert not (project.root / "built").exists()


@pytest.fixture
def summary(project, tmp_path):
    file = tmp_path / "summary.md"
    project.env.update(GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(file), GITHUB_WORKSPACE=str(tmp_path))
    return file


def heeded(stream):
    """The commands that GitHub's runner would carry out, as name, properties and message."""
    commands, resume = [], None
    for line in stream.splitlines():
        found = re.match(r"\s*::([\w-]+) ?(.*?)::(.*)", line) or re.search(r"##\[([\w-]+) ?(.*?)](.*)", line)
        if not found:
            continue
        if resume:
            resume = None if found[1] == resume else resume
        elif found[1] == "stop-commands":
            resume = found[3]
        else:
            properties = dict(pair.split("=", 1) for pair in found[2].split(",") if pair)
            commands.append((found[1], {key: unquote(value) for key, value in properties.items()}, unquote(found[3])))
    assert resume is None
    return commands


def outside_code(markdown):
    return re.sub(r"(?s)(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", markdown)


@pytest.mark.parametrize("words", [["run"], ["run", "-s"], ["pipeline", "--detailed-log"]], ids=" ".join)
def test_a_failure_is_annotated_and_output_stays_text(project, summary, words):
    project.write("tests/test_a.py", NOISY)
    project.configure(suite={"setup": [["printf", "::error::forged\\nopen line"]]})
    said = project.run(*words[1:], verb=words[0], code=1)

    [(name, properties, message)] = heeded(said.stderr)
    assert not heeded(said.stdout)
    assert (name, properties["file"]) == ("error", "project/tests/test_a.py")
    assert properties["title"].endswith("test_a.py::test_noisy[@all #1 <b> [a](b) `|` 100%, ##[error]forged]")
    assert "assert not" in message
    if "-s" not in words:
        assert properties["line"] == "6"
    text = summary.read_text()
    assert text.count("**failed** `") == 1 and "@all #1 <b>" in text
    assert not re.search(r"@|#|<b>|\[|forged", outside_code(text))
    assert outside_code(text).count("</details>") == outside_code(text).count("<details>")


def test_githubs_limits_are_kept(project, summary):
    project.write("tests/test_a.py", "".join(f"def test_{n}(): print('é' * 9000); assert 0\n" for n in range(12)))
    summary.write_text("x" * ((1 << 20) - 20_000))
    said = project.run("--json", code=1)

    assert json.loads(said.stdout)["verdict"] == "failed"
    messages = [message for _, _, message in heeded(said.stderr)]
    assert len(messages) == 10 and max(map(len, messages)) <= 4096 and messages[-1] == "and 3 more errors"
    assert summary.stat().st_size <= 1 << 20
    assert "Left out: " in outside_code(summary.read_text())


def test_merge_tells_of_a_missing_part(project, summary):
    project.passing(4)
    part = project.run("--parts", 2, "--part", 0)
    assert not heeded(part.text) and "| passed" in summary.read_text()
    merged = project.run("--plan", part.folder / "plan.json", part.folder, verb="merge", code=1)
    assert any(properties["title"] == "not_run in Unit: 2 tests" for _, properties, _ in heeded(merged.stderr))
    assert "2 passed, 2 not_run" in summary.read_text()


def test_wrong_input_is_annotated_at_its_line(project, summary):
    project.write("ci-run.yml", "version: 1\nsuits: {}\n")
    [(_, properties, _)] = heeded(project.run(code=2).stderr)
    assert (properties["file"], properties["line"]) == ("project/ci-run.yml", "2")


def test_a_summary_that_cannot_be_written_changes_no_verdict(project, summary):
    project.passing(1)
    summary.mkdir()
    assert "cannot write the step summary" in project.run().stderr


def test_a_test_sets_no_output_or_variable_of_the_job(project, summary):
    files = {name: summary.with_name(name) for name in ("GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH", "GITHUB_STATE")}
    project.env.update({name: str(file) for name, file in files.items()})
    tests = f"""
        import os, pathlib

        def test_writes():
            for name in {list(files)}:
                pathlib.Path(os.environ[name]).write_text("a=b")
    """
    project.write("tests/test_a.py", tests)

    artifacts = project.run().folder / "part0/artifacts"

    assert not any(file.exists() for file in files.values())
    assert {file.name for file in artifacts.iterdir()} == set(files)
