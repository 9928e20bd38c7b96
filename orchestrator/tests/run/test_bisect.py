"""`bisect` finds what makes a test fail."""

import json
import shlex
import signal
import subprocess
import sys

from scratch import eventually

VICTIM = "test_z.py::test_victim"
SERVER = {"command": [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "{port}"], "ready": {"http": "/"}}
HEAD = "import os, pathlib, time\nfrom state import STATE\nTMP = pathlib.Path(os.environ['TMPDIR'])\n"


def scene(project, count, deeds, check="assert not STATE"):
    project.write("tests/state.py", "STATE = []")
    project.write(
        "tests/test_a.py", HEAD + "".join(f"def test_{n:02}(): {deeds.get(n, 'pass')}\n" for n in range(count))
    )
    project.write("tests/test_z.py", f"{HEAD}def test_victim(): {check}\ndef test_later(): pass")


def bisect(project, run, code=0):
    said = project.call("bisect", run.folder, "--test", VICTIM, "--json", code=code)
    return json.loads(said.stdout), said.stderr


def test_one_culprit_costs_a_binary_search_and_its_command_shows_the_failure(project):
    scene(project, 30, {7: "STATE.append(1)"})
    run = project.run("--retries", 1)
    assert run.outcomes[VICTIM] == "flaky"
    answer, said = bisect(project, run)
    assert answer["culprits"] == ["test_a.py::test_07"] and answer["imports"] == []
    assert project.started().count(VICTIM) - 2 == answer["trials"] == said.count("[bisect] trial") <= 9
    assert len(list((project.root / ".ci-run/runs").iterdir())) == 1
    assert (project.root / ".ci-run/latest").resolve() == run.folder
    project.run(*shlex.split(answer["command"])[2:], verb="repro", code=1)
    assert project.started() == ["test_a.py::test_07", VICTIM]


def test_culprits_that_are_needed_together_are_all_named(project):
    scene(project, 4, dict.fromkeys([0, 2], "STATE.append(1)"), "assert len(STATE) < 2")
    said = project.call("bisect", project.run(code=1).folder, "--test", VICTIM)
    assert "fails after all of these:\n  test_a.py::test_00\n  test_a.py::test_02\n" in said.stdout


def test_an_import_is_named_as_such_even_if_its_tests_come_later(project):
    scene(project, 1, {})
    project.write("tests/test_zz.py", f"{HEAD}STATE.append(1)\ndef test_0(): pass")
    answer, said = bisect(project, project.run(code=1))
    assert answer["culprits"] == answer["imports"] == ["test_zz.py"] and "merely importing test_zz.py" in said


def test_a_file_left_by_an_earlier_process_is_traced(project):
    scene(project, 4, {0: "(TMP / 'x').touch()", 2: "os._exit(1)"}, "assert not (TMP / 'x').exists()")
    answer, said = bisect(project, project.run(code=1))
    assert answer["culprits"] == ["test_a.py::test_00"] and "in an earlier process" in said


def test_a_trial_keeps_tests_in_one_process_whichever_servers_they_need(project):
    scene(project, 2, {1: "STATE.append(1)"})
    project.configure(servers={"web": {**SERVER, "tests": ["*test_00", VICTIM]}})
    assert bisect(project, project.run(code=1))[0]["culprits"] == ["test_a.py::test_01"]
    assert not project.survivors()


def test_it_says_when_no_earlier_test_is_to_blame(project):
    scene(project, 1, {}, "assert os.path.exists('../fixed')")
    red = project.run(code=1)
    answer, said = bisect(project, red, code=1)
    assert (answer["finding"], answer["culprits"], answer["trials"]) == ("fails_alone", [], 1) and "fails alone" in said
    project.write("fixed", "")
    answer, _ = bisect(project, red, code=1)
    assert (answer["finding"], answer["command"]) == ("not_reproduced", None)
    assert bisect(project, project.run(), code=1)[0]["finding"] == "did_not_fail"
    assert VICTIM in project.call("bisect", red.folder, "--test", "test_z.py::test_vitcim", code=2).stderr


def test_state_that_outlives_a_trial_blames_nobody(project):
    scene(project, 2, {0: "open('left', 'w').close()"}, "assert not os.path.exists('left')")
    run = project.run(code=1)
    (project.root / "tests/left").unlink()
    assert bisect(project, run, code=1)[0]["finding"] == "unsteady"


def test_a_victim_that_cannot_run_ends_the_search(project):
    scene(project, 1, {0: "STATE.append(1)"})
    run = project.run(code=1)
    project.configure(servers={"web": {"command": ["false"]}})
    assert "did not run: server web" in project.call("bisect", run.folder, "--test", VICTIM, code=1).stderr


def test_ctrl_c_leaves_nothing_behind(project):
    scene(project, 1, {0: "STATE.append(1); os.path.exists('../hang') and time.sleep(600)"})
    project.configure(servers={"web": SERVER})
    run = project.run(code=1)
    project.write("hang", "")
    process = project.spawn("bisect", run.folder, "--test", VICTIM, stderr=subprocess.DEVNULL)
    eventually(lambda: project.started().count("test_a.py::test_00") == 2)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert not project.survivors() and not list((project.root / ".ci-run/runs").iterdir())
