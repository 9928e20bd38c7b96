"""The templates in ci/templates are valid, and work when their commands are run, each job in a checkout of its own."""

import json
import shutil
import subprocess
import sys

import pytest
from hosted_ci import (
    TEMPLATES,
    Buildkite,
    GitHubActions,
    GitLab,
    SharedBuildkite,
    SharedGitHub,
    SharedGitHubPipeline,
    SharedGitLab,
)
from noted_commands import commands, ran
from scratch import results_in


@pytest.mark.parametrize(
    ("name", "schema"),
    [
        ("github", "github-workflows"),
        ("github-bot", "github-workflows"),
        ("github-pipeline", "github-workflows"),
        ("github-artifacts", "github-workflows"),
        ("gitlab", "gitlab-ci"),
        ("gitlab-artifacts", "gitlab-ci"),
        ("buildkite", "buildkite"),
        ("buildkite-artifacts", "buildkite"),
    ],
)
def test_a_template_fits_the_published_schema(name, schema):
    command = [sys.executable, "-m", "check_jsonschema", "--builtin-schema", f"vendor.{schema}"]
    subprocess.run([*command, TEMPLATES / f"{name}.yml"], check=True)


def test_actionlint_accepts_the_workflows(project):
    actionlint = shutil.which("actionlint", path=project.env["PATH"])
    if not actionlint:
        pytest.skip("needs actionlint; ci/setup-actionlint installs it with micromamba or Go")
    labels = project.write("actionlint.yml", "self-hosted-runner: {labels: [cpu, gpu, verdict]}")
    subprocess.run([actionlint, "-config-file", labels, *TEMPLATES.glob("github*.yml")], check=True)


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


@pytest.mark.parametrize("system_class", [SharedGitHub, SharedGitHubPipeline, SharedGitLab, SharedBuildkite])
def test_a_template_with_a_store_waits_neither_for_queued_jobs_nor_for_lost_ones(shared, system_class):
    commands(shared, dict.fromkeys("abcd", 0), stages={"B200-PyTorch": {"parts": 4}})
    system = system_class(shared)
    *queued_jobs, first_job = system.parts()

    assert first_job() == 0
    assert system.verdict() == 0
    assert [job() for job in queued_jobs] == [0, 0, 0]
    assert ran(shared) == list("abcd")

    shared.env["CI_RUN_STORE"] += "-empty"
    assert system.close() == 0
    assert system.verdict() == 1
