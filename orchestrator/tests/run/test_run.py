"""A normal run of one stage: its set-up, its parts, and the environment that its tests get."""

import json
import os
from xml.etree import ElementTree

from scratch import read_json


def test_each_test_runs_once_in_the_part_that_the_plan_and_the_report_name(project):
    tests = project.passing(9) + project.passing(6, "deep/test_b.py")

    run = project.run("--parts", 3, "--no-steal")

    assert run.outcomes == dict.fromkeys(tests, "passed")
    for part in read_json(run.folder / "plan.json")["parts"]:
        assert [record["id"] for record in project.trace() if record["part"] == part["name"]] == part["tests"]
        assert {run.rows[test]["part"] for test in part["tests"]} == {part["name"]}
    assert len(list(ElementTree.fromstring(run.junit).iter("testcase"))) == 15
    assert run.stdout.splitlines()[-1] == "15 passed, 0 failed, 0 skipped"


def test_an_empty_part_is_green_and_a_part_that_does_not_exist_is_an_error(project):
    project.passing(1)

    assert project.run("--parts", 3, "--part", "part2").outcomes == {}
    assert "part0 to part2" in project.call("--parts", 3, "--part", 3, code=2).stderr


def test_jobs_limits_how_many_parts_run_at_once(project):
    project.passing(6)

    project.run("--parts", 3, "--jobs", 1)

    assert project.traced("part") == ["part0", "part0", "part1", "part1", "part2", "part2"]


def test_an_idle_part_takes_over_tests_of_another_file_and_the_report_shows_that(project):
    # One part gets this file, and is stuck in its first test until the other part takes over the last.
    project.write(
        "tests/test_held.py",
        """
        import os, time
        def test_first():
            open("../held", "w")
            while not os.path.exists("../released"):
                time.sleep(0.01)
        def test_second(): pass
        def test_last(): open("../released", "w")
        """,
    )
    project.write(
        "tests/test_quick.py",
        """
        import os, time
        def test_it():
            while not os.path.exists("../held"):
                time.sleep(0.01)
        """,
    )
    project.write_durations(
        {
            "test_held.py::test_first": 100,
            "test_held.py::test_second": 100,
            "test_held.py::test_last": 100,
            "test_quick.py::test_it": 300,
        }
    )

    run = project.run("--parts", 2, "--timeout", "60s")

    reported_parts = {test: row["part"] for test, row in run.rows.items()}
    assert reported_parts["test_held.py::test_last"] == reported_parts["test_quick.py::test_it"]
    assert reported_parts == {record["id"]: record["part"] for record in project.trace()}


def port_range(env):
    lowest, highest = env["CI_RUN_PORTS"].split("-")
    return range(int(lowest), int(highest) + 1)


def test_the_variables_that_a_test_gets(project):
    # The socket proves that TMPDIR is short, as the path of a Unix socket is limited to 108 bytes.
    project.write(
        "tests/test_a.py",
        """
        import json, os, pathlib, pytest, socket, tempfile
        @pytest.mark.parametrize("n", range(2))
        def test_sees(n):
            socket.socket(socket.AF_UNIX).bind(tempfile.mkdtemp() + "/" + "s" * 50)
            pathlib.Path(os.environ["CI_RUN_ARTIFACTS"], "env.json").write_text(json.dumps(dict(os.environ)))
        """,
    )
    project.configure(suite={"env": {"CACHE": "c/{part}", "WHO": "suite"}}, stage={"env": {"WHO": "stage"}})

    run = project.run("--stage", "Unit-1", "--parts", 2, "--no-steal")

    first = read_json(run.folder / "part0/artifacts/env.json")
    second = read_json(run.folder / "part1/artifacts/env.json")
    assert second["CI_RUN_PART"] == "part1"
    assert second["CI_RUN_STAGE"] == "Unit-1"
    assert second["CACHE"] == "c/part1"
    assert second["WHO"] == "stage"
    assert second["PYTHONHASHSEED"] == "0"
    assert set(port_range(first)).isdisjoint(port_range(second))
    assert len(port_range(first)) >= 16
    assert len(port_range(second)) >= 16
    assert first["TMPDIR"] != second["TMPDIR"]
    assert not os.path.exists(first["TMPDIR"])
    assert "CUDA_VISIBLE_DEVICES" not in first


def test_torchs_compile_cache_stays_outside_the_parts_temporary_folder(project):
    callers_tmpdir = project.new_folder()
    project.env.pop("TORCHINDUCTOR_CACHE_DIR", None)
    project.env.update(TMPDIR=str(callers_tmpdir), LOGNAME="ada")
    project.write(
        "tests/test_a.py",
        f"""
        import os
        def test_1(): assert os.environ["TORCHINDUCTOR_CACHE_DIR"] == "{callers_tmpdir}/torchinductor_ada"
        """,
    )

    assert project.run().outcomes == {"test_a.py::test_1": "passed"}


def test_a_wrapper_is_used_only_for_workers_that_run_tests(project):
    project.write("tests/test_a.py", "import os\ndef test_0(): assert os.environ['WRAPPED'] == 'part0'")
    project.write_executable(
        "bin/wrap",
        """
        #!/bin/sh
        echo "$1" >> "$SCRATCH/wrapped"
        export WRAPPED="$1"
        shift
        "$@"
        """,
    )

    project.configure(suite={"wrapper": ["bin/wrap", "{part}"]})
    project.run()
    assert project.read("wrapped") == "part0\n"

    project.configure(suite={"wrapper": ["no-such-wrapper"]})
    assert "no-such-wrapper" in project.run(code=1).text


def test_a_setup_command_runs_once_and_its_failure_is_red(project):
    project.passing(2)
    project.configure(suite={"setup": [["sh", "-c", "echo ran >> setups"]] * 2})
    project.run("--parts", 2)
    assert project.read("setups") == "ran\n"

    project.configure(suite={"setup": [["sh", "-c", "echo no compiler; exit 7"]]})
    run = project.run(code=1)

    assert run.faults == ["setup"]
    assert "no compiler" in run.stderr
    assert "status 7" in run.stdout
    assert not project.started()


def test_a_setup_command_that_suites_share_runs_once_for_each_set_of_variables(project):
    setup = [["sh", "-c", "echo $FLAVOUR >> values"]]
    suites = {}
    for name, flavour in {"a": "sweet", "b": "sour", "c": "sour"}.items():
        project.write(f"{name}/test_{name}.py", "def test_it(): pass\n")
        suites[name] = {"root": name, "match": [f"test_{name}"], "env": {"FLAVOUR": flavour}, "setup": setup}
    project.write("ci-run.yml", json.dumps({"suites": suites}))

    project.run()

    assert sorted(project.read("values").split()) == ["sour", "sweet"]
