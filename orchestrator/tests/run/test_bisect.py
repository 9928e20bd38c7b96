"""`ci-run bisect` finds the earlier tests (the culprits) that make another test (the victim) fail."""

import json
import shlex
import signal
import subprocess

from sample_code import define, source
from scratch import HTTP_SERVER, eventually

VICTIM = "test_z.py::test_victim"

# STATE lasts as long as a worker, and TMP as long as a part.
IMPORTS = """
    import os, pathlib, time
    from state import STATE
    TMP = pathlib.Path(os.environ["TMPDIR"])
"""
POLLUTE = "STATE.append(1)"


def write_tests(project, count, bodies, victim="assert not STATE"):
    """Writes `count` tests that run before the victim. They do nothing, unless `bodies` has code for their number."""
    project.write("tests/state.py", "STATE = []")
    earlier_tests = [define(f"test_{number:02}()", bodies.get(number, "pass")) for number in range(count)]
    project.write("tests/test_a.py", source(IMPORTS, *earlier_tests))
    project.write("tests/test_z.py", source(IMPORTS, define("test_victim()", victim), "def test_later(): pass"))


def bisect(project, run, code=0):
    """Returns the JSON answer, and the progress that was printed to stderr."""
    output = project.call("bisect", run.folder, "--test", VICTIM, "--json", code=code)
    return json.loads(output.stdout), output.stderr


def run_folders(project):
    return list((project.root / ".ci-run/runs").iterdir())


def test_one_culprit_is_found_by_binary_search_and_the_printed_command_shows_the_failure(project):
    write_tests(project, 30, {7: POLLUTE})
    run = project.run("--retries", 1)
    assert run.outcomes[VICTIM] == "flaky"

    answer, progress = bisect(project, run)

    assert answer["culprits"] == ["test_a.py::test_07"]
    assert answer["imports"] == []
    assert answer["trials"] <= 9
    assert progress.count("[bisect] trial") == answer["trials"]
    # The trace also has the two attempts of the first run.
    assert project.started().count(VICTIM) == 2 + answer["trials"]
    assert len(run_folders(project)) == 1
    assert (project.root / ".ci-run/latest").resolve() == run.folder

    _program, _verb, *repro_args = shlex.split(answer["command"])
    project.run(*repro_args, verb="repro", code=1)
    assert project.started() == ["test_a.py::test_07", VICTIM]


def test_culprits_that_break_the_victim_only_together_are_all_named(project):
    write_tests(project, 4, {0: POLLUTE, 2: POLLUTE}, victim="assert len(STATE) < 2")
    run = project.run(code=1)

    output = project.call("bisect", run.folder, "--test", VICTIM)

    assert "fails after all of these:\n  test_a.py::test_00\n  test_a.py::test_02\n" in output.stdout


def test_a_file_whose_import_is_the_culprit_is_named_even_if_its_tests_run_later(project):
    write_tests(project, 1, {})
    project.write("tests/test_zz.py", source(IMPORTS, POLLUTE, "def test_0(): pass"))

    answer, progress = bisect(project, project.run(code=1))

    assert answer["culprits"] == ["test_zz.py"]
    assert answer["imports"] == ["test_zz.py"]
    assert "merely importing test_zz.py" in progress


def test_a_culprit_that_left_a_file_in_an_earlier_process_is_found(project):
    write_tests(project, 4, {0: "(TMP / 'x').touch()", 2: "os._exit(1)"}, victim="assert not (TMP / 'x').exists()")

    answer, progress = bisect(project, project.run(code=1))

    assert answer["culprits"] == ["test_a.py::test_00"]
    assert "in an earlier process" in progress


def test_a_trial_keeps_its_tests_in_one_process_whichever_servers_they_need(project):
    write_tests(project, 2, {1: POLLUTE})
    project.configure(servers={"web": {**HTTP_SERVER, "tests": ["*test_00", VICTIM]}})

    answer, _ = bisect(project, project.run(code=1))

    assert answer["culprits"] == ["test_a.py::test_01"]
    assert not project.survivors()


def test_bisect_says_when_no_earlier_test_is_to_blame(project):
    write_tests(project, 1, {}, victim="assert os.path.exists('../fixed')")
    red_run = project.run(code=1)

    answer, progress = bisect(project, red_run, code=1)
    assert answer["finding"] == "fails_alone"
    assert answer["culprits"] == []
    assert answer["trials"] == 1
    assert "fails alone" in progress

    project.write("fixed", "")
    answer, _ = bisect(project, red_run, code=1)
    assert answer["finding"] == "not_reproduced"
    assert answer["command"] is None

    green_run = project.run()
    answer, _ = bisect(project, green_run, code=1)
    assert answer["finding"] == "did_not_fail"

    assert VICTIM in project.call("bisect", red_run.folder, "--test", "test_z.py::test_vitcim", code=2).stderr


def test_state_that_outlives_a_trial_gets_no_test_blamed(project):
    write_tests(project, 2, {0: "open('left', 'w').close()"}, victim="assert not os.path.exists('left')")
    run = project.run(code=1)
    project.remove("tests/left")

    answer, _ = bisect(project, run, code=1)

    assert answer["finding"] == "unsteady"


def test_a_victim_that_cannot_run_ends_the_search(project):
    write_tests(project, 1, {0: POLLUTE})
    run = project.run(code=1)
    project.configure(servers={"web": {"command": ["false"]}})

    output = project.call("bisect", run.folder, "--test", VICTIM, code=1)

    assert "did not run: server web" in output.stderr


def test_ctrl_c_during_a_trial_leaves_no_process_and_no_folder(project):
    write_tests(project, 1, {0: source(POLLUTE, "if os.path.exists('../hang'): time.sleep(600)")})
    project.configure(servers={"web": HTTP_SERVER})
    run = project.run(code=1)
    project.write("hang", "")
    process = project.spawn("bisect", run.folder, "--test", VICTIM, stderr=subprocess.DEVNULL)
    eventually(lambda: project.started().count("test_a.py::test_00") == 2)

    process.send_signal(signal.SIGINT)

    assert process.wait(30) == 128 + signal.SIGINT
    assert not project.survivors()
    assert not run_folders(project)
