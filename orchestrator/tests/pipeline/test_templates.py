"""The templates for CI systems: valid, and right when their commands are run, each job in a checkout of its own."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml
from scratch import BINARY, REPOSITORY

TEMPLATES = REPOSITORY / "ci/templates"

# Buildkite's `*` also matches a slash, as that of `find -path` does.
AGENT = """#!/bin/sh
[ "$1 $2 $4" = "artifact download ." ] || exit 9
here=$PWD
cd "$ARTIFACTS" && find . -type f -path "./$3" -exec cp --parents -t "$here" {} +
"""


def template(name):
    return yaml.safe_load((TEMPLATES / f"{name}.yml").read_text())


@pytest.mark.parametrize(
    ("name", "schema"),
    [
        ("github", "github-workflows"),
        ("github-bot", "github-workflows"),
        ("gitlab", "gitlab-ci"),
        ("buildkite", "buildkite"),
    ],
)
def test_a_template_fits_the_published_schema(name, schema):
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", f"vendor.{schema}"]
    subprocess.run([*command, TEMPLATES / f"{name}.yml"], check=True)


def test_actionlint_accepts_the_workflows(project):
    actionlint = shutil.which("actionlint", path=project.env["PATH"])
    if not actionlint:
        pytest.skip("actionlint is missing: ci/setup-actionlint needs micromamba or Go")
    subprocess.run([actionlint, *TEMPLATES.glob("github*.yml")], check=True)


class Host:
    """Stands in for the CI system: checkouts, a store of artifacts, and a shell."""

    def __init__(self, project):
        self.project, self.store, tools = project, project.new_folder(), project.new_folder()
        (tools / "ci-run").symlink_to(Path(BINARY).resolve())
        (tools / "buildkite-agent").write_text(AGENT)
        (tools / "buildkite-agent").chmod(0o755)
        self.env = {**project.env, "PATH": f"{tools}{os.pathsep}{project.env['PATH']}", "ARTIFACTS": str(self.store)}

    def checkout(self):
        folder = self.project.new_folder()
        subprocess.run(["git", "clone", "-q", self.project.root, folder], check=True)
        return folder

    def shell(self, folder, script, env):
        return subprocess.run(["bash", "-ec", script], cwd=folder, env={**self.env, **env}, timeout=120).returncode

    def job(self, commands, env, artifacts, fetch):
        folder = self.checkout()
        if fetch:
            shutil.copytree(self.store, folder, dirs_exist_ok=True)
        code = self.shell(folder, "\n".join(commands), env)
        for found in (found for pattern in artifacts for found in folder.glob(pattern)):
            subprocess.run(["cp", "-r", "--parents", found.relative_to(folder), self.store], cwd=folder, check=True)
        return code


def play_gitlab(host, lose):
    jobs = template("gitlab")

    def play(name, **env):
        env = {**jobs["variables"], "GITLAB_CI": "true", "CI_NODE_TOTAL": "1", **env}
        return host.job(jobs[name]["script"], env, jobs[name]["artifacts"]["paths"], fetch=True)

    assert play("plan") == 0
    total = jobs["part"]["parallel"]
    for index in range(lose, total):
        assert play("part", CI_NODE_INDEX=str(index + 1), CI_NODE_TOTAL=str(total)) == 0
    return play("merge")


def play_buildkite(host, lose):
    pipeline = template("buildkite")
    plan, part, merge = pipeline["steps"]

    def play(step, **env):
        commands = [command.replace("$$", "$") for command in step.get("commands") or [step["command"]]]
        return host.job(commands, {**pipeline["env"], **env}, step["artifact_paths"], fetch=False)

    assert play(plan) == 0
    total = part["parallelism"]
    for index in range(lose, total):
        assert play(part, BUILDKITE_PARALLEL_JOB=str(index), BUILDKITE_PARALLEL_JOB_COUNT=str(total)) == 0
    return play(merge)


def upload(source, target, with_hidden_files):
    """As `actions/upload-artifact` does."""
    assert [path for path in source.rglob("*") if re.search(r'["<>|*?:\r\n]', path.name)] == []
    shutil.copytree(source, target, ignore=None if with_hidden_files else shutil.ignore_patterns(".*"))


def play_github(host, lose, base="github.event.pull_request.base.sha"):
    jobs, outputs = template("github")["jobs"], Path(tempfile.mkdtemp(dir=host.store.parent), "outputs")

    def play(name, context):
        def evaluate(expression):
            return str(next(context[name] for name in expression[1].split(" || ") if name in context))

        def filled(values):
            return {key: re.sub(r"\${{ (.*?) }}", evaluate, str(value)) for key, value in values.items()}

        code = 0
        for step in jobs[name]["steps"]:
            action, given = step.get("uses", "").partition("@")[0], filled(step.get("with", {}))
            if action == "actions/checkout":
                folder = host.checkout()
            elif action == "actions/upload-artifact":
                upload(folder / given["path"], host.store / given["name"], given.get("include-hidden-files") == "True")
            elif action == "actions/download-artifact":
                for artifact in host.store.glob(given.get("name") or given["pattern"]):
                    shutil.copytree(artifact, folder / given["path"] / ("" if "name" in given else artifact.name))
            else:
                env = {"GITHUB_ACTIONS": "true", "GITHUB_OUTPUT": str(outputs), **filled(step.get("env", {}))}
                code |= host.shell(folder, step["run"], env)
        return code

    assert play("plan", {base: "HEAD"}) == 0
    [line] = outputs.read_text().splitlines()
    for cell in json.loads(line.removeprefix("matrix="))["include"][lose:]:
        assert play("part", {f"matrix.{key}": value for key, value in cell.items()}) == 0
    return play("merge", {})


@pytest.mark.parametrize("lose", [0, 1], ids=["whole", "a-job-is-lost"])
@pytest.mark.parametrize("play", [play_github, play_gitlab, play_buildkite])
def test_a_template_runs_each_test_once_or_is_red(project, play, lose):
    ids = project.passing(6)
    project.configure(stages={"B200-PyTorch": {"splits": 2, "parts": 2}})
    project.commit()
    host = Host(project)

    assert play(host, lose) == lose

    reports = [json.loads(file.read_text()) for file in host.store.glob("merged/**/report.json")]
    rows = [row for report in reports for row in report["tests"]]
    assert sorted(row["id"] for row in rows) == ids
    assert sorted(row["id"] for row in rows if row["outcome"] == "passed") == sorted(project.started())
    assert {row["outcome"] for row in rows} == ({"passed", "not_run"} if lose else {"passed"})


def test_the_github_template_reports_in_a_merge_queue_and_keeps_every_artifact(project):
    tests = r"""
        import os
        from pathlib import Path

        def test_leaves_files():
            folder = Path(os.environ["CI_RUN_ARTIFACTS"], "at 12:30")
            folder.mkdir()
            names = ["a?.txt", "a*.txt", "a_.txt", '"<>|\r\n', os.fsdecode(b"\xff"), ".hidden", ":" * 255, "?" * 255]
            for number, name in enumerate(names):
                (folder / name).write_text(str(number))
            (folder.parent / "latest").symlink_to(folder / "a?.txt")
    """
    project.write("tests/test_a.py", tests)
    project.commit()
    host = Host(project)

    # YAML reads the key `on` as a boolean.
    assert "merge_group" in template("github")[True]
    assert play_github(host, 0, base="github.event.merge_group.base_sha") == 0

    [folder] = host.store.glob("merged/*/part0/artifacts/at 12_30")
    assert sorted(file.read_text() for file in folder.iterdir()) == list("01234567")
    assert (folder / "a_.txt").read_text() == "2" and (folder.parent / "latest").read_text() == "0"
