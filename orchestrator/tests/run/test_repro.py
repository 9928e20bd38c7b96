"""`ci-run repro` runs again what a part really ran: the same tests, in the same order and the same processes."""

import itertools
import shutil

import pytest
from scratch import HTTP_SERVER, folder_contents
from wayward import journal_events


def repro(project, run, *args, **options):
    return project.run(run.folder, *args, verb="repro", **options)


def ids_by_process(project, part=None):
    """The trace of one part, or of all, as a list of test ids for each worker process in turn."""
    records = [record for record in project.trace() if part is None or record["part"] == part]
    groups = itertools.groupby(records, key=lambda record: record["pid"])
    return [[record["id"] for record in group] for _pid, group in groups]


def test_tests_that_were_taken_over_belong_to_the_part_that_ran_them(project):
    # part0 is stuck until part1 has run more than its own six tests.
    project.write(
        "tests/test_a.py",
        """
        import os, pathlib, time, pytest
        ROOT = pathlib.Path(os.environ["SCRATCH"])
        @pytest.mark.parametrize("n", range(12))
        def test_n(n):
            started_by_part1 = (ROOT / "trace.jsonl").read_text().count('"part1"')
            if os.environ["CI_RUN_PART"] == "part1" and started_by_part1 > 6:
                (ROOT / "stolen").touch()
            while os.environ["CI_RUN_PART"] == "part0" and not (ROOT / "stolen").exists():
                time.sleep(0.02)
        """,
    )
    project.write_durations({f"test_a.py::test_n[{number}]": 60 for number in range(12)})
    run = project.run("--parts", 2, "--timeout", "60s")
    assert project.traced("part").count("part1") > 6
    original = [ids_by_process(project, "part0"), ids_by_process(project, "part1")]

    for part in range(2):
        repeated = repro(project, run, "--part", part)

        assert set(project.traced("part")) == {f"part{part}"}
        assert ids_by_process(project) == original[part]
        assert repeated.report["partial"]
        assert set(repeated.outcomes) == set(project.started())


def test_workers_end_where_they_did_and_import_what_they_did(project):
    project.write(
        "tests/test_a.py",
        """
        import os, sys
        def test_0(): assert "test_b" in sys.modules
        def test_1():
            if not os.path.exists("../fixed"):
                os._exit(1)
        def test_2(): pass
        """,
    )
    project.passing(1, "test_b.py")
    run = project.run(code=1)
    original = ids_by_process(project)
    assert len(original) == 2
    project.write("fixed", "")

    repeated = repro(project, run)

    assert set(repeated.outcomes.values()) == {"passed"}
    assert ids_by_process(project) == original


def test_a_server_that_was_restarted_is_restarted_again(project):
    project.write(
        "tests/test_a.py",
        """
        import os
        def test_0():
            if not os.path.exists("../fixed"):
                os._exit(1)
        def test_1(): pass
        """,
    )
    project.configure(servers={"web": HTTP_SERVER})
    run = project.run(code=1)
    project.write("fixed", "")

    repeated = repro(project, run)

    assert len(journal_events(repeated.folder, "server_ready")) == 2


def test_variables_the_hash_seed_and_flags_are_those_of_the_run(project):
    project.write(
        "tests/test_a.py",
        """
        import os
        def test_0(request):
            assert os.environ["OF_STAGE"] == "a"
            assert os.environ["OF_SUITE"] == "part0"
            assert "ADDED" not in os.environ
            assert os.environ["PYTHONHASHSEED"] == "77"
            assert request.config.getoption("strict_markers") or request.config.getini("strict_markers")
        """,
    )
    project.configure(stage={"env": {"OF_STAGE": "a"}}, suite={"env": {"OF_SUITE": "{part}"}})
    run = project.run("--repeat", 2, "--", "--strict-markers", env={**project.env, "PYTHONHASHSEED": "77"})
    assert "differs" not in repro(project, run).stderr

    # The run's values win over a changed project file, with a warning.
    project.configure(stage={"env": {"OF_STAGE": "b", "ADDED": "1"}})
    repeated = repro(project, run)
    assert "OF_STAGE of stage Unit, ADDED of stage Unit, OF_SUITE of suite py" in repeated.stderr
    assert len(project.started()) == 2

    # A repro passes them on to a repro of itself.
    assert repro(project, repeated).outcomes == {"test_a.py::test_0": "passed"}


def test_the_timeout_is_that_of_the_run(project):
    project.write("tests/test_a.py", "import time\ndef test_0(): time.sleep(600)")
    run = project.run("--timeout", "3s", code=1)

    assert repro(project, run, code=1).outcomes == {"test_a.py::test_0": "timed_out"}


def test_the_retries_are_those_of_the_run(project):
    project.write("tests/test_a.py", "def test_0(): assert False\ndef test_1(): pass")
    run = project.run("--retries", 1, code=1)
    original = ids_by_process(project)
    assert len(original) == 2

    repro(project, run, code=1)

    assert ids_by_process(project) == original


def test_simulated_gpus_carry_over_and_can_be_replaced(project):
    project.passing(1)
    project.configure(stage={"gpu": "B200"})
    run = project.run("--simulate-gpus", "B200:1")

    assert "B200:1" in repro(project, run).report["degraded_reason"]
    assert "B200:2" in repro(project, run, "--simulate-gpus", "B200:2").report["degraded_reason"]


def test_merged_results_can_be_repeated_in_another_checkout_and_are_left_untouched(project, tmp_path):
    project.passing(4)
    plan = project.save_plan("--parts", 2)
    part_folders = [project.run_part(plan, part) for part in range(2)]
    tests_of_part1 = project.started()
    merged = project.merge(plan, *part_folders)

    # As on another machine, only the merged folder exists, and every path differs.
    downloads = merged.folder.rename(tmp_path / "down loads")
    for folder in part_folders:
        shutil.rmtree(folder)
    project.root = project.root.rename(tmp_path / "elsewhere")
    project.env["SCRATCH"] = str(project.root)
    contents_before = folder_contents(downloads)

    project.run(downloads, "--part", "part1", verb="repro")
    assert project.started() == tests_of_part1
    project.run(downloads / "part1", verb="repro")
    assert project.started() == tests_of_part1

    for out in downloads, downloads / "new/deeper":
        assert "would write into" in project.call("repro", downloads, "--part", 1, "--out", out, code=2).stderr
    assert folder_contents(downloads) == contents_before


def test_repro_warns_of_another_commit_and_of_uncommitted_changes(project):
    project.passing(1)
    project.commit()
    run = project.run()
    assert "warning" not in repro(project, run).stderr

    project.passing(2)
    dirty_run = repro(project, run)
    assert "this checkout has uncommitted changes" in dirty_run.stderr

    project.commit()
    assert f"was at commit {run.report['commit']}" in repro(project, run).stderr
    assert "that run's checkout had uncommitted changes" in repro(project, dirty_run).stderr


def test_tests_whose_server_failed_to_start_are_tried_again(project):
    [with_server] = project.passing(1)
    [without_server] = project.passing(1, "test_b.py")
    project.configure(servers={"web": {"command": ["false"], "tests": ["test_a.py*"]}})
    run = project.run(code=1)
    assert repro(project, run, code=1).outcomes == {with_server: "not_run", without_server: "passed"}

    project.configure(servers={"web": {**HTTP_SERVER, "tests": ["test_a.py*"]}})
    assert repro(project, run).outcomes == {with_server: "passed", without_server: "passed"}


@pytest.mark.parametrize("other_tests", [0, 2])
def test_a_failed_import_is_tried_again(project, other_tests):
    others_passed = dict.fromkeys(project.passing(other_tests), "passed")
    project.write("tests/test_b.py", "import no_such_module")
    run = project.run(code=1)

    still_broken = repro(project, run, code=1)
    assert still_broken.outcomes == {**others_passed, "test_b.py": "failed"}
    assert "no_such_module" in still_broken.junit

    [fixed_test] = project.passing(1, "test_b.py")
    assert repro(project, run).outcomes == {**others_passed, fixed_test: "passed"}

    project.remove("tests/test_b.py")
    assert repro(project, run, code=1).faults == ["not-repeated"]


def test_a_part_that_was_red_for_a_failed_import_of_another_part_is_red_again(project):
    project.passing(2)
    project.write("tests/test_b.py", "import no_such_module")
    run = project.run("--parts", 2, "--part", 1, code=1)
    assert repro(project, run, code=1).faults == ["import-error"]

    project.passing(1, "test_b.py")
    assert len(repro(project, run).outcomes) == 1


def test_a_test_that_the_plan_lacked_keeps_the_repro_red(project):
    # The plan is made with one GPU, so it lacks the second case.
    project.write(
        "tests/test_a.py",
        """
        import os, pytest
        def test_0(): pass
        @pytest.mark.parametrize("n", range(len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))))
        def test_1(n): pass
        """,
    )
    project.configure(stage={"gpu": "H100"}, needs=[{"tests": ["*test_1*"], "gpus": 2}])
    run = project.run("--simulate-gpus", "H100:2", code=1)

    repeated = repro(project, run, code=1)

    assert repeated.faults == ["not-repeated"]
    assert "test_a.py::test_1[1]" in repeated.text


def test_tests_that_a_stopped_part_never_reached_are_left_out(project):
    project.write("tests/test_a.py", "def test_0(): assert False\ndef test_1(): pass")
    run = project.run("--fail-fast", code=1)

    repeated = repro(project, run, code=1)

    assert repeated.outcomes == {"test_a.py::test_0": "failed"}
    assert "cut short" in repeated.stderr


def test_a_repro_does_not_become_the_latest_run(project):
    project.passing(2)
    project.call("--parts", 2, "--no-steal")

    for part in range(2):
        report = project.json("repro", "latest", "--part", part)
        assert [row["part"] for row in report["tests"]] == [f"part{part}"]


def test_what_cannot_be_repeated_is_refused_with_its_cause(project):
    project.passing(1)
    two_parts = project.run("--parts", 2, "--no-steal").folder
    project.configure(suite={"setup": [["false"]]})
    failed_setup = project.run(code=1).folder

    def refusal(*args):
        return project.call("repro", *args, code=2).stderr

    assert "choose one with --part" in refusal(two_parts)
    assert "there is no part2" in refusal(two_parts, "--part", 2)
    assert "nothing to repeat" in refusal(two_parts, "--part", 1)
    assert "in the setup of suite py" in refusal(failed_setup)
    assert "holds no part's journal" in refusal("tests")
    assert "No such file" in refusal("nowhere")
