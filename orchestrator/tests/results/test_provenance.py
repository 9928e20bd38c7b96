"""A result belongs to the code, the environment and the attempt that made it."""

import json
import os
import signal
import subprocess

import pytest
from scratch import eventually
from test_pipeline import WAITING, outcomes, pipeline, state

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
FAILS_ON_FLAG = "import os\ndef test_a(): assert not os.path.exists('../flag')\ndef test_b(): pass\n"


def start_waiting(project, *args):
    """Returns a command that is in the middle of WAITING, and its folder."""
    folder = project.new_folder()
    process = project.spawn(*args, "--out", folder, **QUIET)
    eventually(lambda: any(test.endswith("test_waits") for test in project.started()), 60)
    return process, folder


def test_a_rerun_that_fails_in_setup_takes_the_earlier_journal_with_it(project):
    project.passing(1)
    project.configure(suite={"setup": [["test", "!", "-e", "flag"]]})
    plan = project.write("plan.json", project.call("plan", "--json").stdout)
    part = project.new_folder()
    project.call("--plan", plan, "--part", 0, "--out", part)
    project.write("flag", "")
    project.call("--plan", plan, "--part", 0, "--out", part, code=1)
    assert project.run("--plan", plan, part, verb="merge", code=1).outcomes == {"test_a.py::test_00": "not_run"}


def test_a_part_whose_commit_is_unknown_does_not_count_for_the_others(project):
    project.passing(2)
    project.commit()
    plan = project.new_folder() / "plan.json"
    plan.write_text(project.call("plan", "--parts", 2, "--json").stdout)
    known = project.run("--plan", plan, "--part", 0).folder
    (project.root / ".git").rename(project.root.parent / "git")
    unknown = project.run("--plan", plan, "--part", 1).folder
    assert project.run("--plan", plan, known, unknown, verb="merge", code=1).faults == ["mixed-commits"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a checkout away")
def test_root_knows_the_commit_of_another_users_checkout(project):
    project.passing(1)
    project.commit()
    commit = project.run().report["commit"]
    subprocess.run(["chown", "-R", "12345", project.root], check=True)
    assert commit and project.run().report["commit"] == commit
    project.call("pipeline", "--base", "main", "--dry-run")


@pytest.mark.parametrize("is_undone", [False, True])
def test_an_edit_during_a_pipeline_makes_it_dirty_and_stores_no_pass(project, is_undone):
    project.write("tests/test_a.py", WAITING)
    project.write("data.txt", "committed")
    project.commit()
    process, folder = start_waiting(project, "pipeline")
    project.write("data.txt", "edited")
    if is_undone:
        project.git("checkout", ".")
    project.write("flag", "")
    assert process.wait(60) == 0
    assert state(folder)["dirty"]
    project.git("checkout", ".")
    assert set(outcomes(pipeline(project), "Unit-1").values()) == {"passed"}


def test_resume_refuses_a_checkout_that_has_changed(project):
    project.write("tests/test_a.py", WAITING)
    project.write("data.txt", "committed")
    project.commit()
    process, folder = start_waiting(project, "pipeline")
    process.terminate()
    process.wait(60)
    project.write("flag", "")
    project.write("data.txt", "edited")
    assert "checkout" in project.call("pipeline", "--resume", folder, code=2).stderr
    project.git("checkout", ".")
    project.call("pipeline", "--resume", folder)
    assert not state(folder)["dirty"]


@pytest.mark.parametrize("kind", ["run", "narrowed", "pipeline without reuse"])
def test_a_failure_in_any_kind_of_run_cancels_a_pass(project, kind):
    project.write("tests/test_a.py", FAILS_ON_FLAG)
    project.commit()
    pipeline(project)
    flag = project.write("flag", "")
    if kind == "pipeline without reuse":
        pipeline(project, "--disable-reuse-test", "--disable-fail-fast", code=1)
    else:
        project.run(*(["--test", "test_a.py::test_a"] if kind == "narrowed" else []), code=1)
    flag.unlink()
    assert outcomes(pipeline(project), "Unit-1") == {"test_a": "passed", "test_b": "reused"}
    assert outcomes(pipeline(project), "Unit-1") == {"test_a": "reused", "test_b": "reused"}


def test_a_pass_is_not_reused_after_a_package_is_upgraded(project):
    project.passing(1)
    project.commit()
    packages = project.new_folder() / "site-packages"
    (packages / "kernels-1.0.dist-info").mkdir(parents=True)
    project.env["PYTHONPATH"] = str(packages)
    pipeline(project)
    assert outcomes(pipeline(project), "Unit-1") == {"test_00": "reused"}
    (packages / "kernels-1.0.dist-info").rename(packages / "kernels-1.1.dist-info")
    assert outcomes(pipeline(project), "Unit-1") == {"test_00": "passed"}


def test_two_projects_of_one_repository_share_no_passes(project):
    for name, body in ("good", "pass"), ("bad", "assert False"):
        project.write(f"{name}/ci-run.yml", (project.root / "ci-run.yml").read_text())
        project.write(f"{name}/tests/test_a.py", f"def test_a(): {body}\n")
    project.commit()
    project.env["CI_RUN_STATE_DIR"] = str(project.new_folder())
    pipeline(project, cwd=project.root / "good")
    assert outcomes(pipeline(project, cwd=project.root / "bad", code=1), "Unit-1") == {"test_a": "failed"}


def test_a_failure_that_a_waiver_covered_runs_again(project):
    project.write("tests/test_a.py", FAILS_ON_FLAG)
    project.write("flag", "")
    project.write("waives.txt", "test_a.py::test_a XFAIL (known)\n")
    project.commit()
    pipeline(project)
    assert outcomes(pipeline(project), "Unit-1") == {"test_a": "xfailed", "test_b": "reused"}


@pytest.mark.parametrize("failures, outcome, code", [(2, "flaky", 0), (3, "failed", 1)])
def test_resume_gives_the_retries_that_were_owed_and_no_more(project, failures, outcome, code):
    project.write(
        "tests/test_0.py",
        f"""
        def test_shaky():
            with open("../values", "a+") as tries:
                tries.write("x")
                assert tries.tell() > {failures}
        """,
    )
    project.write("tests/test_a.py", WAITING)
    project.configure(retries=2)
    process, folder = start_waiting(project, "pipeline", "--disable-fail-fast")
    process.terminate()
    process.wait(60)
    project.write("flag", "")
    project.call("pipeline", "--resume", folder, code=code)
    assert outcomes(folder, "Unit-1")["test_shaky"] == outcome
    assert (project.root / "values").read_text() == "xxx"


def test_resume_after_a_killed_job_can_pass(project):
    project.write("tests/test_a.py", WAITING)
    process, folder = start_waiting(project, "pipeline")
    job = subprocess.check_output(["pgrep", "-P", str(process.pid)], text=True)
    os.kill(int(job), signal.SIGKILL)
    assert process.wait(60) == 3
    project.write("flag", "")
    project.call("pipeline", "--resume", folder)
    assert set(outcomes(folder, "Unit-1").values()) == {"passed"}


def test_a_setup_command_runs_once_for_each_set_of_variables(project):
    setup = [["sh", "-c", "echo $FLAVOUR >> values"]]
    suites = {}
    for name, flavour in ("a", "sweet"), ("b", "sour"), ("c", "sour"):
        project.write(f"{name}/test_{name}.py", "def test_it(): pass\n")
        suites[name] = {"root": name, "match": [f"test_{name}"], "env": {"FLAVOUR": flavour}, "setup": setup}
    project.write("ci-run.yml", json.dumps({"suites": suites}))
    project.run()
    assert sorted((project.root / "values").read_text().split()) == ["sour", "sweet"]


def planned_and_run(project, edit_between=lambda: None):
    """Returns the arguments for a merge of two parts."""
    plan = project.new_folder() / "plan.json"
    plan.write_text(project.call("plan", "--parts", 2, "--json").stdout)
    first = project.run("--plan", plan, "--part", 0).folder
    edit_between()
    return ["--plan", plan, first, project.run("--plan", plan, "--part", 1).folder]


def test_merge_takes_no_parts_that_an_earlier_commit_left(project):
    project.passing(2)
    project.commit()
    arguments = planned_and_run(project)
    project.write("data.txt", "new")
    project.commit()
    # The plan outlives its commit.
    again = [project.run(*arguments[:2], "--part", part).folder for part in range(2)]
    project.run(*arguments[:2], *again, verb="merge")

    arguments[1].write_text(project.call("plan", "--parts", 2, "--json").stdout)
    assert project.run(*arguments, verb="merge", code=1).faults == ["mixed-commits"]


def test_merge_takes_no_parts_that_ran_different_edits(project):
    project.passing(2)
    project.write("data.txt", "committed")
    project.commit()
    project.write("data.txt", "one edit")
    project.run(*planned_and_run(project), verb="merge")
    arguments = planned_and_run(project, edit_between=lambda: project.write("data.txt", "another"))
    assert project.run(*arguments, verb="merge", code=1).faults == ["mixed-commits"]


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_passes_over_is_still_an_edit(project, flag):
    project.passing(1)
    project.write("data.txt", "committed")
    project.commit()
    project.git("update-index", flag, "data.txt")
    assert not project.run().report["dirty"]
    project.write("data.txt", "edited")
    assert project.run().report["dirty"]


def test_an_edit_in_a_submodule_counts_whatever_its_settings(project):
    project.passing(1)
    project.write("kernels/data.txt", "committed")
    for words in ["init"], ["add", "."], ["commit", "-m", "first"]:
        project.git("-C", "kernels", *words)
    project.write(".gitmodules", '[submodule "kernels"]\npath = kernels\nurl = ./kernels\nignore = dirty\n')
    project.commit()
    assert not project.run().report["dirty"]
    project.write("kernels/data.txt", "edited")
    assert project.run().report["dirty"]


def test_a_file_that_appears_during_a_pipeline_keeps_its_passes_from_reuse(project):
    project.write("tests/test_a.py", WAITING)
    project.commit()
    process, _ = start_waiting(project, "pipeline")
    new = project.write("data.txt", "")
    project.write("flag", "")
    assert process.wait(60) == 0
    new.unlink()
    assert set(outcomes(pipeline(project), "Unit-1").values()) == {"passed"}


@pytest.mark.parametrize("name", ["data.txt", "tests/generated.py"])
def test_resume_goes_on_as_dirty_beside_a_new_file(project, name):
    project.write("tests/test_a.py", WAITING)
    project.commit()
    process, folder = start_waiting(project, "pipeline")
    process.terminate()
    process.wait(60)
    project.write("flag", "")
    project.write(name, "")
    assert name in project.call("pipeline", "--resume", folder).stderr
    assert state(folder)["dirty"]


def test_resume_refuses_other_packages(project):
    project.write("tests/test_a.py", WAITING)
    project.commit()
    packages = project.new_folder() / "site-packages"
    packages.mkdir()
    project.env["PYTHONPATH"] = str(packages)
    process, folder = start_waiting(project, "pipeline")
    process.terminate()
    process.wait(60)
    (packages / "kernels-1.0.dist-info").mkdir()
    assert "packages" in project.call("pipeline", "--resume", folder, code=2).stderr


@pytest.mark.parametrize("change", ["variable", "ignored module", "ignored package", "ignored folder", "path"])
def test_a_pass_is_not_reused_after_a_change_outside_the_commit(project, change):
    project.write("tests/test_a.py", "import os\ndef test_a(): os.environ.get('MODELS_ROOT'), os.getenv('BUILD_ID')\n")
    project.write("tests/.gitignore", "built*\n")
    project.write("other/module.py", "")
    project.commit()
    files = {
        "ignored module": project.write("tests/built.py", ""),
        "ignored package": project.write("tests/built_package/__init__.py", ""),
        "ignored folder": project.write("tests/built_folder/module.py", ""),
    }
    project.env["PYTHONPATH"] = str(project.root / "tests/built_folder")
    pipeline(project)
    project.env.update(BUILD_ID="2", READ_BY_NOTHING="2")
    assert outcomes(pipeline(project), "Unit-1") == {"test_a": "reused"}
    if change == "variable":
        project.env["MODELS_ROOT"] = "/models"
    elif change == "path":
        project.env["PYTHONPATH"] += f":{project.root / 'other'}"
    else:
        files[change].write_text("VERSION = 2")
    assert outcomes(pipeline(project), "Unit-1") == {"test_a": "passed"}
