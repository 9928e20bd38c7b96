"""The templates in ci/templates are valid, and work when their commands are run, each job in a checkout of its own."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from scratch import BINARY, REPOSITORY, results_in

TEMPLATES = REPOSITORY / "ci/templates"

# A stand-in for the command `buildkite-agent`. Its `*` also matches a slash, as that of `find -path` does.
BUILDKITE_AGENT = """#!/bin/sh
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
        pytest.skip("needs actionlint; ci/setup-actionlint installs it with micromamba or Go")
    subprocess.run([actionlint, *TEMPLATES.glob("github*.yml")], check=True)


class CiSystem:
    """The part of a stand-in that all CI systems share: checkouts, a store of artifacts, and a shell."""

    def __init__(self, project):
        self.project = project
        self.artifacts = project.new_folder()
        tools = project.new_folder()
        (tools / "ci-run").symlink_to(Path(BINARY).resolve())
        (tools / "buildkite-agent").write_text(BUILDKITE_AGENT)
        (tools / "buildkite-agent").chmod(0o755)
        project.prepend_path(tools)
        project.env["ARTIFACTS"] = str(self.artifacts)

    def new_checkout(self):
        folder = self.project.new_folder()
        subprocess.run(["git", "clone", "-q", self.project.root, folder], check=True)
        return folder

    def run_script(self, checkout, script, variables):
        """Returns the exit code."""
        env = {**self.project.env, **variables}
        return subprocess.run(["bash", "-ec", script], cwd=checkout, env=env, timeout=120).returncode

    def store_artifacts(self, checkout, patterns):
        for pattern in patterns:
            for path in checkout.glob(pattern):
                command = ["cp", "-r", "--parents", path.relative_to(checkout), self.artifacts]
                subprocess.run(command, cwd=checkout, check=True)


# Each subclass runs its template's jobs `plan`, `part` and `merge`. Its `run_template` leaves out the first `lost_jobs`
# of the parallel `part` jobs, and returns the exit code of `merge`.


class GitLab(CiSystem):
    config = template("gitlab")

    def run_template(self, lost_jobs):
        assert self.run_job("plan") == 0
        total = self.config["part"]["parallel"]
        for index in range(lost_jobs, total):
            assert self.run_job("part", CI_NODE_INDEX=str(index + 1), CI_NODE_TOTAL=str(total)) == 0
        return self.run_job("merge")

    def run_job(self, name, **job_variables):
        job = self.config[name]
        checkout = self.new_checkout()
        shutil.copytree(self.artifacts, checkout, dirs_exist_ok=True)
        variables = {**self.config["variables"], "GITLAB_CI": "true", "CI_NODE_TOTAL": "1", **job_variables}
        exit_code = self.run_script(checkout, "\n".join(job["script"]), variables)
        self.store_artifacts(checkout, job["artifacts"]["paths"])
        return exit_code


class Buildkite(CiSystem):
    config = template("buildkite")

    def run_template(self, lost_jobs):
        plan, part, merge = self.config["steps"]
        assert self.run_step(plan) == 0
        total = part["parallelism"]
        for index in range(lost_jobs, total):
            assert self.run_step(part, BUILDKITE_PARALLEL_JOB=str(index), BUILDKITE_PARALLEL_JOB_COUNT=str(total)) == 0
        return self.run_step(merge)

    def run_step(self, step, **job_variables):
        commands = step.get("commands") or [step["command"]]
        # `$$` is Buildkite's escape for a dollar sign that the shell is to see.
        script = "\n".join(commands).replace("$$", "$")
        checkout = self.new_checkout()
        exit_code = self.run_script(checkout, script, {**self.config["env"], **job_variables})
        self.store_artifacts(checkout, step["artifact_paths"])
        return exit_code


def expand_expressions(settings, context):
    """Replaces each `${{ a || b }}` in the values with the first of its names that the context has."""

    def evaluate(match):
        known_names = [name for name in match[1].split(" || ") if name in context]
        return str(context[known_names[0]])

    return {key: re.sub(r"\${{ (.*?) }}", evaluate, str(value)) for key, value in settings.items()}


class GitHubActions(CiSystem):
    config = template("github")

    def __init__(self, project):
        super().__init__(project)
        self.outputs = project.new_folder() / "outputs"

    def run_template(self, lost_jobs, base_commit_name="github.event.pull_request.base.sha"):
        assert self.run_job("plan", {base_commit_name: "HEAD"}) == 0
        [output] = self.outputs.read_text().splitlines()
        cells = json.loads(output.removeprefix("matrix="))["include"]
        for cell in cells[lost_jobs:]:
            assert self.run_job("part", {f"matrix.{key}": value for key, value in cell.items()}) == 0
        return self.run_job("merge", {})

    def run_job(self, name, context):
        """Runs every step, also after a failure, so that the artifacts of a red job are uploaded."""
        exit_code = 0
        checkout = None
        for step in self.config["jobs"][name]["steps"]:
            action = step.get("uses", "").partition("@")[0]
            inputs = expand_expressions(step.get("with", {}), context)
            if action == "actions/checkout":
                checkout = self.new_checkout()
            elif action == "actions/upload-artifact":
                self.upload_artifact(checkout, inputs)
            elif action == "actions/download-artifact":
                self.download_artifacts(checkout, inputs)
            else:
                variables = {"GITHUB_ACTIONS": "true", "GITHUB_OUTPUT": str(self.outputs)}
                variables |= expand_expressions(step.get("env", {}), context)
                exit_code |= self.run_script(checkout, step["run"], variables)
        return exit_code

    def upload_artifact(self, checkout, inputs):
        """Like the real action, refuses some characters in names, and leaves out hidden files by default."""
        folder = checkout / inputs["path"]
        assert [path for path in folder.rglob("*") if re.search(r'["<>|*?:\r\n]', path.name)] == []
        ignore = None if inputs.get("include-hidden-files") == "True" else shutil.ignore_patterns(".*")
        shutil.copytree(folder, self.artifacts / inputs["name"], ignore=ignore)

    def download_artifacts(self, checkout, inputs):
        target = checkout / inputs["path"]
        if "name" in inputs:
            shutil.copytree(self.artifacts / inputs["name"], target)
            return
        for artifact in self.artifacts.glob(inputs["pattern"]):
            shutil.copytree(artifact, target / artifact.name)


@pytest.mark.parametrize(
    ("lost_jobs", "exit_code", "outcomes"),
    [(0, 0, {"passed"}), (1, 1, {"passed", "not_run"})],
    ids=["whole", "a-job-is-lost"],
)
@pytest.mark.parametrize("system_class", [GitHubActions, GitLab, Buildkite])
def test_a_template_runs_each_test_once_or_is_red(project, system_class, lost_jobs, exit_code, outcomes):
    tests = project.passing(6)
    project.configure(stages={"B200-PyTorch": {"splits": 2, "parts": 2}})
    project.commit()
    system = system_class(project)

    assert system.run_template(lost_jobs) == exit_code

    rows = []
    for report_file in system.artifacts.glob("merged/**/report.json"):
        rows += results_in(report_file.parent).report["tests"]
    assert sorted(row["id"] for row in rows) == tests
    assert sorted(row["id"] for row in rows if row["outcome"] == "passed") == sorted(project.started())
    assert {row["outcome"] for row in rows} == outcomes


def test_the_github_template_is_green_for_a_change_that_needs_no_stage(project):
    project.passing(1)
    project.configure(stage={"paths": ["tests"], "only_if_changed": True})
    project.commit()
    github = GitHubActions(project)

    assert github.run_template(lost_jobs=0) == 0

    merged = json.loads((github.artifacts / "merged/pipeline.json").read_text())
    assert (merged["verdict"], merged["stages"], merged["not_needed"]) == ("passed", [], ["Unit-1"])


def test_the_github_template_works_in_a_merge_queue_and_keeps_artifacts_with_any_name(project):
    project.write(
        "tests/test_a.py",
        r"""
        import os
        from pathlib import Path

        def test_leaves_files():
            folder = Path(os.environ["CI_RUN_ARTIFACTS"], "at 12:30")
            folder.mkdir()
            names = ["a?.txt", "a*.txt", "a_.txt", '"<>|\r\n', os.fsdecode(b"\xff"), ".hidden", ":" * 255, "?" * 255]
            for number, name in enumerate(names):
                (folder / name).write_text(str(number))
            (folder.parent / "latest").symlink_to(folder / "a?.txt")
        """,
    )
    project.commit()
    github = GitHubActions(project)
    # YAML reads the key `on` as a boolean.
    assert "merge_group" in github.config[True]

    assert github.run_template(lost_jobs=0, base_commit_name="github.event.merge_group.base_sha") == 0

    [folder] = github.artifacts.glob("merged/*/part0/artifacts/at 12_30")
    assert sorted(file.read_text() for file in folder.iterdir()) == list("01234567")
    assert (folder / "a_.txt").read_text() == "2"
    assert (folder.parent / "latest").read_text() == "0"
