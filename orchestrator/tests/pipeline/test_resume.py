"""`ci-run pipeline --resume` finishes an interrupted pipeline, if the code and the environment are still the same."""

import os
import signal

import pytest
from pipelines import WAITS_FOR_FLAG, pipeline_state, stage_outcomes, stage_rows, start_and_wait
from processes import children_of
from scratch import eventually


@pytest.fixture(autouse=True)
def write_waiting_tests(project):
    project.write("tests/test_a.py", WAITS_FOR_FLAG)


def interrupted_pipeline(project, *flags):
    """Cancels a pipeline while a test waits, and lets that test pass from now on. Returns the pipeline's folder."""
    process, folder = start_and_wait(project, "pipeline", *flags)
    process.terminate()
    process.wait(60)
    project.write("flag", "")
    return folder


def resume(project, folder, code=0):
    return project.call("pipeline", "--resume", folder, code=code)


@pytest.mark.parametrize(
    ("signal_number", "exit_code"),
    [(signal.SIGINT, 128 + signal.SIGINT), (signal.SIGKILL, -signal.SIGKILL)],
    ids=["interrupted", "killed"],
)
def test_resume_runs_only_what_was_left(project, signal_number, exit_code):
    process, folder = start_and_wait(project, "pipeline")
    assert "still running" in resume(project, folder, code=2).stderr
    process.send_signal(signal_number)
    assert process.wait(30) == exit_code
    eventually(lambda: not project.survivors())
    project.write("flag", "")

    resume(project, folder)

    assert {name: (row["outcome"], row["attempts"]) for name, row in stage_rows(folder).items()} == {
        "test_first": ("passed", 1),
        "test_waits": ("passed", 2),
        "test_last": ("passed", 1),
    }


@pytest.mark.parametrize(("failures", "outcome", "code"), [(2, "flaky", 0), (3, "failed", 1)])
def test_resume_gives_a_failed_test_its_remaining_retries_and_no_more(project, failures, outcome, code):
    project.write(
        "tests/test_0.py",
        f"""
        def test_shaky():
            with open("../values", "a+") as attempts:
                attempts.write("x")
                assert attempts.tell() > {failures}
        """,
    )
    project.configure(retries=2)
    folder = interrupted_pipeline(project, "--disable-fail-fast")

    resume(project, folder, code=code)

    assert stage_outcomes(folder)["test_shaky"] == outcome
    assert project.read("values") == "xxx"


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL], ids=["cancelled", "killed"])
def test_resume_runs_the_passes_again_whose_coverage_was_lost(project, signal_number):
    project.load_plugins()
    project.write("tests/lib.py", "def f():\n    return 1\n")
    project.write("tests/test_0.py", "import lib\ndef test_covers(): lib.f()")
    project.write_addopts("--cov=lib --cov-fail-under=100")
    process, folder = start_and_wait(project, "pipeline")
    process.send_signal(signal_number)
    process.wait(60)
    eventually(lambda: not project.survivors())
    project.write("flag", "")

    resume(project, folder)

    assert set(stage_outcomes(folder).values()) == {"passed"}
    assert project.started().count("test_0.py::test_covers") == 2


def test_resume_after_a_killed_job_can_pass(project):
    process, folder = start_and_wait(project, "pipeline")
    [job_pid] = children_of(process.pid)
    os.kill(job_pid, signal.SIGKILL)
    assert process.wait(60) == 3
    project.write("flag", "")

    resume(project, folder)

    assert set(stage_outcomes(folder).values()) == {"passed"}


def test_resume_refuses_a_checkout_that_has_been_edited(project):
    project.write("data.txt", "committed")
    project.commit()
    folder = interrupted_pipeline(project)

    project.write("data.txt", "edited")
    assert "checkout" in resume(project, folder, code=2).stderr

    project.git("checkout", ".")
    resume(project, folder)
    assert not pipeline_state(folder)["dirty"]


@pytest.mark.parametrize("name", ["data.txt", "tests/generated.py"])
def test_resume_beside_a_new_untracked_file_makes_the_pipeline_dirty(project, name):
    project.commit()
    folder = interrupted_pipeline(project)

    project.write(name, "")

    assert name in resume(project, folder).stderr
    assert pipeline_state(folder)["dirty"]


def test_resume_refuses_when_the_installed_packages_have_changed(project):
    project.commit()
    packages = project.new_folder() / "site-packages"
    packages.mkdir()
    project.env["PYTHONPATH"] = str(packages)
    folder = interrupted_pipeline(project)

    (packages / "kernels-1.0.dist-info").mkdir()

    assert "packages" in resume(project, folder, code=2).stderr
