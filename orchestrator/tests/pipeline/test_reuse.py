"""A pipeline reuses an earlier pass only if the code and the environment are the same, and nothing has failed since."""

import pytest
from pipelines import WAITS_FOR_FLAG, pipeline_state, run_pipeline, stage_outcomes, stage_rows, start_and_wait

GPUS = ("--simulate-gpus", "B200:2")

FAILS_ON_FLAG = """
    import os
    def test_a(): assert not os.path.exists("../flag")
    def test_b(): pass
"""


def pipeline_outcomes(project, **options):
    return stage_outcomes(run_pipeline(project, **options))


def test_only_the_tests_without_a_pass_to_reuse_are_planned_and_run(project):
    project.passing(5)
    project.write("tests/test_b.py", "import os\ndef test_b(): assert os.path.exists('../flag')\n")
    project.configure(stage={"gpu": "B200", "parts": 2})
    project.commit()
    first = pipeline_state(run_pipeline(project, *GPUS, "--disable-fail-fast", code=1))

    project.write("flag", "")
    second = pipeline_state(run_pipeline(project, *GPUS))
    assert project.started() == ["test_b.py::test_b"]
    assert not second["partial"]

    third_folder = run_pipeline(project, *GPUS)
    reasons = {row["reason"] for row in stage_rows(third_folder).values()}
    assert reasons == {f"passed in pipeline {first['id']}", f"passed in pipeline {second['id']}"}
    assert pipeline_state(third_folder)["degraded"]
    assert not pipeline_state(third_folder)["jobs"]

    def tests_to_run(*flags):
        return project.json("pipeline", "--dry-run", *flags)["details"]["Unit-1"]["tests"]

    assert tests_to_run(*GPUS, "--reuse-test", first["id"]) == 1
    assert tests_to_run() == 6, "simulated passes prove nothing about real GPUs"
    project.write("tests/test_new.py", "")
    assert tests_to_run(*GPUS) == 6


@pytest.mark.parametrize(
    ("verb", "flags"),
    [
        pytest.param("run", [], id="run"),
        pytest.param("run", ["--test", "test_a.py::test_a"], id="narrowed"),
        pytest.param("pipeline", ["--disable-reuse-test", "--disable-fail-fast"], id="pipeline without reuse"),
    ],
)
def test_a_failure_in_any_kind_of_run_cancels_an_earlier_pass(project, verb, flags):
    project.write("tests/test_a.py", FAILS_ON_FLAG)
    project.commit()
    run_pipeline(project)

    project.write("flag", "")
    project.run(*flags, verb=verb, code=1)
    project.remove("flag")

    assert pipeline_outcomes(project) == {"test_a": "passed", "test_b": "reused"}
    assert pipeline_outcomes(project) == {"test_a": "reused", "test_b": "reused"}


def test_a_failure_that_a_waiver_covered_runs_again(project):
    project.write("tests/test_a.py", FAILS_ON_FLAG)
    project.write("flag", "")
    project.write("waives.txt", "test_a.py::test_a XFAIL (known)\n")
    project.commit()
    run_pipeline(project)

    assert pipeline_outcomes(project) == {"test_a": "xfailed", "test_b": "reused"}


@pytest.mark.parametrize("is_undone", [False, True])
def test_an_edit_during_a_pipeline_makes_it_dirty_and_stores_no_pass(project, is_undone):
    project.write("tests/test_a.py", WAITS_FOR_FLAG)
    project.write("data.txt", "committed")
    project.commit()
    process, folder = start_and_wait(project, "pipeline")

    project.write("data.txt", "edited")
    if is_undone:
        project.git("checkout", ".")
    project.write("flag", "")

    assert process.wait(60) == 0
    assert pipeline_state(folder)["dirty"]
    project.git("checkout", ".")
    assert set(pipeline_outcomes(project).values()) == {"passed"}


def test_a_file_that_appears_during_a_pipeline_keeps_its_passes_from_being_reused(project):
    project.write("tests/test_a.py", WAITS_FOR_FLAG)
    project.commit()
    process, _ = start_and_wait(project, "pipeline")

    project.write("data.txt", "")
    project.write("flag", "")
    assert process.wait(60) == 0
    project.remove("data.txt")

    assert set(pipeline_outcomes(project).values()) == {"passed"}


def test_a_pass_is_not_reused_after_a_package_is_upgraded(project):
    project.passing(1)
    project.commit()
    packages = project.new_folder() / "site-packages"
    (packages / "kernels-1.0.dist-info").mkdir(parents=True)
    project.env["PYTHONPATH"] = str(packages)
    run_pipeline(project)
    assert pipeline_outcomes(project) == {"test_00": "reused"}

    (packages / "kernels-1.0.dist-info").rename(packages / "kernels-1.1.dist-info")

    assert pipeline_outcomes(project) == {"test_00": "passed"}


@pytest.mark.parametrize("change", ["variable", "ignored module", "ignored package", "ignored folder", "path"])
def test_a_pass_is_not_reused_after_a_change_outside_the_commit(project, change):
    project.write(
        "tests/test_a.py",
        """
        import os
        def test_a():
            os.environ.get("MODELS_ROOT")
            os.getenv("BUILD_ID")
        """,
    )
    project.write("tests/.gitignore", "built*\n")
    project.write("other/module.py", "")
    project.commit()
    ignored_files = {
        "ignored module": project.write("tests/built.py", ""),
        "ignored package": project.write("tests/built_package/__init__.py", ""),
        "ignored folder": project.write("tests/built_folder/module.py", ""),
    }
    project.env["PYTHONPATH"] = str(project.root / "tests/built_folder")
    run_pipeline(project)

    # A variable that differs in every CI job does not count, and neither does one that no test reads.
    project.env.update(BUILD_ID="2", READ_BY_NOTHING="2")
    assert pipeline_outcomes(project) == {"test_a": "reused"}

    if change == "variable":
        project.env["MODELS_ROOT"] = "/models"
    elif change == "path":
        project.env["PYTHONPATH"] += f":{project.root / 'other'}"
    else:
        ignored_files[change].write_text("VERSION = 2")
    assert pipeline_outcomes(project) == {"test_a": "passed"}


def test_two_projects_in_one_repository_share_no_passes(project):
    for folder, body in {"good": "pass", "bad": "assert False"}.items():
        project.write(f"{folder}/ci-run.yml", project.read("ci-run.yml"))
        project.write(f"{folder}/tests/test_a.py", f"def test_a(): {body}\n")
    project.commit()
    project.env["CI_RUN_STATE_DIR"] = str(project.new_folder())

    run_pipeline(project, cwd=project.root / "good")

    assert pipeline_outcomes(project, cwd=project.root / "bad", code=1) == {"test_a": "failed"}
