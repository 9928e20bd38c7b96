"""How the console groups failures by their cause, and what it shows of a run and of a pipeline."""

import re

from pipelines import WAITS_FOR_FLAG, configure_stages
from scratch import eventually

MANY_CAUSES = """
    import os, pytest, time
    def fetch(status): raise OSError(f"the server answered {status}")
    @pytest.mark.parametrize("text", ["a", "bb", "[c]"])
    def test_cases(text): assert text == "expected"
    def test_missing(): fetch(404)
    def test_missing_too(): fetch(404)
    def test_overloaded(): fetch(500)
    def test_aborts(): os.abort()
    def test_aborts_elsewhere(): os.abort()
    def test_passes(): pass
"""


def test_the_place_of_a_failure_decides_its_group(project):
    project.write("tests/test_a.py", MANY_CAUSES)

    output = project.run("-q", code=1)

    headings = re.findall(r"^[A-Z]+ test_a.py::(\w+)", output.stdout, re.M)
    assert headings == ["test_cases", "test_missing", "test_overloaded", "test_aborts", "test_aborts_elsewhere"]
    assert "8 failed tests, with 5 causes:" in output.stdout
    assert "  at tests/test_a.py:2 in fetch" in output.stdout
    assert "  from tests/test_a.py:5 in test_missing" in output.stdout
    assert "test_passes" not in output.text


def test_the_commands_on_the_last_screen_work_as_they_are(project):
    project.write("tests/test_a.py", "def test_good(): pass\ndef test_bad(): assert False\n")
    project.commit()

    commands = re.findall(r"^to [^:]*: ci-run (.*)$", project.run(code=1).stdout, re.M)

    again, triage, repro = (command.split() for command in commands)
    assert project.call(*again, code=1).stdout.endswith("0 passed, 1 failed, 0 skipped\n")
    assert "broken_on_base" in project.call(*triage).stdout
    project.call(*repro, code=1)


def test_a_hangs_stack_has_only_the_users_frames_and_the_log_has_all(project):
    project.write("tests/test_a.py", "import time\ndef wait(): time.sleep(1000)\ndef test_it(): wait()\n")

    run = project.run("--timeout", "3s", code=1)

    assert re.findall(r'File ".*", line \d+ in (\w+)', run.stdout) == ["wait", "test_it"]
    assert "_pytest" in (run.folder / "part0/worker-1.log").read_text()


def test_a_pipeline_prints_a_cause_once_and_ends_with_its_red_tests(project):
    project.write("tests/hub.py", "def load():\n    marker = 1\n    raise OSError('no weights')\n")
    for name in "ab":
        project.write(f"tests/test_{name}.py", "import hub\ndef test_it(): hub.load()\n")
    configure_stages(project, A={}, B={})

    output = project.run("--disable-fail-fast", verb="pipeline", code=1)

    assert output.text.count("marker = 1") == 1
    assert "2 failed tests, with 1 cause:\n  FAILED test_a.py::test_it in A-1" in output.stdout


def test_a_pipeline_shows_progress_and_failures_while_it_runs(project):
    project.write("tests/test_a.py", WAITS_FOR_FLAG.replace("test_first(): pass", "test_first(): 1 / 0"))

    process, console = project.spawn_logged("pipeline", "--disable-fail-fast")

    eventually(lambda: "1 of 3 tests and 0 of 1 stage done; under way: Unit-1 1/3" in console.read_text(), 60)
    assert "[Unit-1] FAILED test_a.py::test_first" in console.read_text()
    project.write("flag", "")
    assert process.wait(60) == 1


def test_a_stage_whose_server_did_not_start_has_failed_and_the_others_are_stopped(project):
    project.write("tests/test_a.py", "def test_it(): pass\n")
    project.write("tests/test_b.py", WAITS_FOR_FLAG)
    configure_stages(project, A={}, B={})
    server = "servers: {api: {command: [sh, -c, 'test $CI_RUN_STAGE != A-1 && exec sleep 1000']}}\n"
    project.write("ci-run.yml", project.read("ci-run.yml") + server)

    table = project.run(verb="pipeline", code=1).stdout

    assert re.findall(r"^(\w-1) +(\w+)", table, re.M) == [("A-1", "FAILED"), ("B-1", "stopped")]
    assert "fault server-start in A-1: server api exited" in table


def test_a_test_that_is_being_retried_is_not_done(project):
    hangs_on_retry = "if os.path.exists('../values'): time.sleep(1000)\n    open('../values', 'w'); assert False"
    project.write("tests/test_a.py", f"import os, time\ndef test_0(): pass\ndef test_1():\n    {hangs_on_retry}")
    project.configure(retries=1)

    _, console = project.spawn_logged("pipeline")

    eventually(lambda: len(project.started()) == 3, 60)
    eventually(lambda: console.read_text().endswith("under way: Unit-1 1/2\n"), 60)
