"""The flags that give tests the user's terminal: -s (no capture) and --pdb."""

import pytest
from sample_code import define, source
from scratch import HTTP_SERVER, eventually, results_in
from terminal import Terminal

CTRL_C = "\x03"


def inspect_and_continue(terminal):
    """Proves that pdb stands in the frame of a test whose `n` is 21, and then lets the test go on."""
    terminal.answer("(Pdb) ", "p n * 1001\n")
    terminal.answer("21021", "c\n")


def test_no_capture_gives_tests_the_terminal_and_turns_off_the_timeout(project):
    project.write(
        "tests/test_a.py",
        """
        import sys, time
        def test_0():
            assert sys.stdout.isatty()
            assert input("name? ") == "kim"
            time.sleep(4.5)
        """,
    )

    terminal = Terminal(project, "-s", "--timeout", "4s")
    terminal.answer("name? ", "kim\n")

    assert terminal.finish("1 passed") == 0


def test_no_capture_keeps_test_output_out_of_the_json_on_stdout(project):
    project.write("tests/test_a.py", "def test_0(): print('chatter')")

    assert project.json("-s")["verdict"] == "passed"


@pytest.mark.parametrize("command", [["run"], ["repro", "latest"]])
def test_pdb_opens_where_a_test_fails(project, command):
    project.write(
        "tests/test_a.py",
        """
        def test_0():
            n = 21
            assert not n
        def test_1(): pass
        """,
    )
    project.run(code=1)

    terminal = Terminal(project, *command, "--pdb")
    inspect_and_continue(terminal)

    assert terminal.finish("1 passed, 1 failed") == 1


@pytest.mark.parametrize(("body", "outcome"), [("assert False", "failed"), ("breakpoint(); pass", "not_run")])
def test_quitting_pdb_ends_the_run_and_tears_down_its_fixtures(project, body, outcome):
    project.write(
        "tests/test_a.py",
        f"""
        import pytest
        @pytest.fixture(scope="session")
        def held():
            yield
            open("../torn-down", "w").close()
        def test_0(held): {body}
        def test_1(): pass
        """,
    )

    terminal = Terminal(project, "--pdb", "--out", "out")
    terminal.answer("(Pdb) ", "q\n")

    assert terminal.finish("0 passed, 2 failed") == 1
    assert project.started() == ["test_a.py::test_0"]
    results = results_in(project.root / "out")
    assert list(results.outcomes.values()) == [outcome, "not_run"]
    assert not results.faults
    assert project.exists("torn-down")


def test_a_breakpoint_fails_its_test_unless_the_run_has_no_capture(project):
    project.write(
        "tests/test_a.py",
        """
        def test_0():
            n = 21
            breakpoint()
            assert n
        """,
    )
    assert "-s" in project.run(code=1).reasons["test_a.py::test_0"]

    terminal = Terminal(project, "-s")
    inspect_and_continue(terminal)
    assert terminal.finish("1 passed") == 0


@pytest.mark.parametrize(
    ("flag", "body", "prompt"),
    [
        ("-s", source("print('asleep')", "time.sleep(600)"), "asleep"),
        ("--pdb", "assert False", "(Pdb) "),
    ],
    ids=["no-capture", "pdb"],
)
def test_ctrl_c_on_the_terminal_cancels_the_run(project, flag, body, prompt):
    project.write("tests/test_a.py", source("import time", define("test_0()", body), "def test_1(): pass"))
    project.configure(servers={"web": HTTP_SERVER})

    terminal = Terminal(project, flag)
    terminal.answer(prompt, CTRL_C)

    assert terminal.finish("CANCELLED") == 130
    eventually(lambda: not project.survivors())
    assert project.started() == ["test_a.py::test_0"]
