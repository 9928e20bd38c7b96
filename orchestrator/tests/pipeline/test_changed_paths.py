"""Stages that run only if their paths change: what git counts as a change, and what the reports say."""

import subprocess

from pipelines import pipeline_state
from script_stages import configure_script_stages, only_for


def reasons(project, base="main"):
    """Why each stage is chosen."""
    pipeline = project.json("pipeline", "--base", base, "--dry-run")
    assert not pipeline["partial"]
    return {name: details["why"] for name, details in pipeline["details"].items()}


def test_every_kind_of_change_counts_and_changes_on_the_base_do_not(project):
    stages = {name: only_for(name.lower()) for name in ("From", "To", "Deleted", "Edited", "New", "Listed", "Other")}
    configure_script_stages(project, stages)
    for folder in "from", "deleted", "edited", "other":
        project.write(f"{folder}/a.txt", folder)
    project.commit()
    project.git("branch", "topic")
    project.write("other/a.txt", "changed on the base")
    project.commit()

    project.git("checkout", "topic")
    project.git("mv", "from", "to")
    project.remove("deleted/a.txt")
    project.write("test-db/listed.yml", project.read("test-db/listed.yml") + "\n")
    project.commit()
    project.write("edited/a.txt", "not committed")
    project.write("new/ü.txt", "not added")

    assert reasons(project) == {
        "From-1": "from/a.txt changed",
        "To-1": "to/a.txt changed",
        "Deleted-1": "deleted/a.txt changed",
        "Edited-1": "edited/a.txt changed",
        "New-1": "new/ü.txt changed",
        "Listed-1": "test-db/listed.yml changed, which defines it",
    }


def test_a_project_below_the_top_of_the_repository_can_name_files_outside_itself(project):
    configure_script_stages(project, {"Inside": only_for("**"), "Outside": only_for("../lib")})
    project.write("lib/a.c", "")
    project.commit()
    (project.root / "app").mkdir()
    project.git("mv", "ci-run.yml", "tests", "test-db", "app")
    project.commit()
    project.git("config", "diff.relative", "true")
    project.write("lib/a.c", "changed")

    pipeline = project.json("pipeline", "-C", "app", "--base", "main", "--dry-run")

    assert pipeline["details"]["Outside-1"]["why"] == "../lib/a.c changed"
    assert pipeline["not_needed"] == ["Inside-1"]


def test_a_base_that_cannot_be_compared_is_an_error_and_no_base_runs_the_stage(project):
    configure_script_stages(project, {"A": only_for("tests")})
    project.commit()
    project.git("branch", "old")
    project.write("README.md", "")
    project.commit()
    clone = project.new_folder()
    subprocess.run(["git", "clone", "-q", "--depth=1", "--no-single-branch", project.root.as_uri(), clone], check=True)

    assert "--base nowhere" in project.call("pipeline", "--base", "nowhere", code=2).stderr
    assert "--unshallow" in project.call("pipeline", "-C", clone, "--base", "origin/old", code=2).stderr
    assert project.json("pipeline", "--dry-run")["stages"] == ["A-1"]


def test_a_change_that_needs_no_stage_is_green_and_every_report_says_why(project):
    configure_script_stages(project, {"Red": only_for("tests", "!**/*.md")})
    project.commit()
    project.write("tests/README.md", "")
    summary = project.new_folder() / "summary.md"
    project.env.update(GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(summary))

    run = project.run("--base", "main", verb="pipeline")

    state = pipeline_state(run.folder)
    assert (state["verdict"], state["partial"], state["not_needed"]) == ("passed", False, ["Red-1"])
    for text in run.stdout, summary.read_text(), (run.folder / "report.html").read_text():
        assert "Red-1" in text.partition("since nothing under their paths changed")[2]
    assert "Red-1" in project.call("pipeline", "--resume", run.folder, "--executor", "local").stdout
    assert "runs locally" in project.call("pipeline", "--resume", run.folder, "--executor", "slurm", code=2).stderr


def test_check_names_the_line_of_each_path_that_matches_no_file(project):
    project.passing(1)
    project.write(
        "ci-run.yml",
        """
        suites: {py: {root: tests}}
        shared_paths: [setup.py]
        stages:
          A:
            paths:
              - /tests
              - tests/test_a
              - "!**/*.py"
              - "!gone"
        """,
    )

    findings = project.json("check", "--static")["findings"]

    assert [(finding["code"], finding["line"]) for finding in findings] == [("unmatched-path", n) for n in (2, 7, 9)]
    assert "`tests/test_a*`" in findings[1]["help"]


def test_paths_that_would_be_ignored_are_refused(project):
    for settings, expected in [
        ("only_if_changed: true", "needs `paths`"),
        ("paths: ['!docs', src]", "excludes nothing"),
        ("paths:\n      - src\n      - !docs", "needs quotes"),
        ("paths: [src, '!a**']", "is not a glob"),
    ]:
        project.write("ci-run.yml", f"suites: {{py: {{}}}}\nstages:\n  A:\n    {settings}\n")
        assert expected in project.call("pipeline", code=2).stderr
