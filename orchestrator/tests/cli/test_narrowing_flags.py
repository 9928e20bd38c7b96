"""The flags for work at a desk."""

import fcntl
import os
import pty
import select
import signal
import sys
import termios

import pytest
from scratch import Said, eventually

SERVER = {"command": [sys.executable, "-m", "http.server", "-b", "127.0.0.1", "{port}"], "ready": {"http": "/"}}
SAMPLE = """
    import pytest
    @pytest.mark.parametrize("n", ["a b", "c"])
    def test_param(n): pass
    @pytest.mark.slow
    def test_slow(): pass
    class TestK:
        def test_method(self): pass
"""
PARAMS = ["test_a.py::test_param[a b]", "test_a.py::test_param[c]"]
SLOW, METHOD, OTHER = "test_a.py::test_slow", "test_a.py::TestK::test_method", "sub/test_b.py::test_00"


class Terminal:
    """ci-run in the foreground of a pseudo-terminal."""

    def __init__(self, project, *args):
        def take_terminal():
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        self.keys, self.screen = pty.openpty()
        self.unread = ""
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.screen)
        self.process = project.spawn(*args, preexec_fn=take_terminal, **streams)

    def expect(self, text):
        while text not in self.unread:
            assert select.select([self.keys], [], [], 30)[0], f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.keys, 1 << 16).decode(errors="replace")
        self.unread = self.unread.partition(text)[2]

    def answer(self, prompt, keys):
        self.expect(prompt)
        os.write(self.keys, keys.encode())

    def end(self, last_words):
        self.expect(last_words)
        status = self.process.wait(30)
        assert termios.tcgetattr(self.screen)[3] & termios.ECHO, "the terminal was left without echo"
        os.close(self.keys)
        os.close(self.screen)
        return status


@pytest.fixture
def sample(project):
    project.write("tests/test_a.py", SAMPLE)
    project.passing(1, "sub/test_b.py")
    return project


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--test", PARAMS[0]], PARAMS[:1]),
        (["--test", "test_a.py::test_param", "--test", "sub/"], [*PARAMS, OTHER]),
        (["--test", "test_a.py::TestK", "--test", "*slow"], [METHOD, SLOW]),
        (["--test", "./tests/sub/test_b.py", "--test", f"tests/{SLOW}"], [OTHER, SLOW]),
        (["-k", "param and not c"], PARAMS[:1]),
        (["-m", "slow"], [SLOW]),
        (["--test", "test_a.py", "-m", "not slow", "-k", "not param"], [METHOD]),
        (["--", "-k", "slow"], [SLOW]),
    ],
)
def test_flags_narrow_the_stage(sample, flags, expected):
    run = sample.run(*flags)
    assert sorted(sample.started()) == sorted(run.outcomes) == sorted(expected) and run.report["partial"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--test", SLOW, "--test", "test_a.py::test_slwo"], "the nearest are"),
        (["--test", "test_slow"], "'*test_slow*'"),
        (["-k", "nothing"], "leave no test"),
        (["-k", "slow and"], "slow and"),
        (["-E", "all()"], "no nextest suite"),
        (["--run-waived"], "leave no test"),
        (["--failed", "latest"], "no `latest` run"),
        (["--failed", "tests"], "report.json"),
        (["--", "--no-such-flag"], "--no-such-flag"),
    ],
)
def test_flags_that_select_nothing_are_wrong_input(sample, flags, cause):
    assert cause in sample.run(*flags, code=2).stderr and not sample.started()


def test_narrowing_keeps_servers_and_variables(project):
    project.write(
        "tests/test_a.py",
        """
        import os, urllib.request
        def test_wanted():
            assert os.environ["FLAVOUR"] == "fp8"
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(os.environ["CI_RUN_SERVER_WEB_URL"])
        def test_other(): assert False
        """,
    )
    project.configure(stage={"env": {"FLAVOUR": "fp8"}}, servers={"web": SERVER})
    assert project.run("-k", "wanted").outcomes == {"test_a.py::test_wanted": "passed"}


def test_failed_takes_the_red_tests_until_there_are_none(project):
    project.write(
        "tests/test_a.py", "import os\ndef test_ok(): pass\ndef test_bad(): assert os.path.exists('../fixed')"
    )
    project.run(code=1)
    assert project.run("--failed", "latest", code=1).outcomes == {"test_a.py::test_bad": "failed"}
    project.write("fixed", "")
    assert project.run("--failed", "latest").outcomes == {"test_a.py::test_bad": "passed"}
    assert "has no red test" in project.run("--failed", "latest", code=2).stderr


def test_failed_refuses_to_leave_out_a_red_test_that_it_cannot_collect(project):
    project.write("tests/lib.py", '""">>> 1\n2\n"""\n')
    project.write("tests/test_a.py", "import os\ndef test_it(): assert os.path.exists('../fixed')")
    first = project.run("--", "--doctest-modules", code=1)
    project.write("fixed", "")
    assert "lib.py::lib" in project.run("--failed", first.folder, code=2).stderr
    again = project.run("--failed", first.folder, "--", "--doctest-modules", code=1)
    assert again.outcomes == {"lib.py::lib": "failed", "test_a.py::test_it": "passed"}
    assert project.run("--failed", first.folder, "--test", "test_a.py").outcomes == {"test_a.py::test_it": "passed"}


def test_failed_follows_a_red_test_that_is_now_in_another_split(project):
    project.write("tests/test_a.py", "def test_0(): assert False\ndef test_1(): assert False\n")
    project.configure(stage={"splits": 2})

    def record(first, second):
        project.write("ci/durations.json", f'{{"test_a.py::test_0": {first}, "test_a.py::test_1": {second}}}')

    record(9, 1)
    first = project.run("--stage", "Unit-1", code=1)
    record(1, 9)
    assert project.json("plan", "--stage", "Unit-1")["elsewhere"] == list(first.outcomes)
    assert project.run("--failed", first.folder, code=1).outcomes == first.outcomes


def test_failed_after_a_fault_names_the_fault(project):
    project.passing(1)
    project.run()
    project.configure(suite={"setup": [["false"]]})
    project.run(code=1)
    assert "in the setup of suite py" in project.run("--failed", "latest", code=2).stderr


@pytest.mark.parametrize("entries", [None, ["test_a.py", "test_b.py::test_00"], ["."]])
def test_failed_follows_a_file_that_did_not_import(project, entries):
    project.passing(1)
    project.write("tests/test_b.py", "import no_such_module")
    if entries:
        project.listing(entries)
    first = project.run(code=1)
    assert list(project.run("--failed", first.folder, code=1).outcomes.values()) == ["failed"]
    [mended] = project.passing(1, "test_b.py")
    assert project.run("--failed", first.folder).outcomes == {mended: "passed"}


def test_run_waived_runs_only_those_as_if_they_were_not(project):
    project.write("tests/test_a.py", "def test_0(): pass\ndef test_1(): pass\ndef test_2(): assert False")
    project.write("waives.txt", "test_a.py::test_1 SKIP (old)\ntest_a.py::test_2 XFAIL (known)\n")
    run = project.run("--run-waived", code=1)
    assert run.outcomes == {"test_a.py::test_1": "passed", "test_a.py::test_2": "failed"} and run.report["partial"]
    assert project.run("--failed", run.folder, "--run-waived", code=1).outcomes == {"test_a.py::test_2": "failed"}
    assert "add --run-waived" in project.run("--test", "*test_1", code=2).stderr


def test_repeat_is_red_if_one_go_is(project):
    project.write("tests/test_a.py", "goes = []\ndef test_rare():\n    goes.append(1)\n    assert len(goes) != 3")
    project.configure(retries=2)
    assert project.run("--repeat", 5, code=1).outcomes == {"test_a.py::test_rare": "failed"}
    assert len(project.started()) == 5


def test_a_wrapper_goes_in_front_of_workers_only(project):
    project.write("tests/test_a.py", "import os\ndef test_0(): assert os.environ['WRAPPED'] == 'part0'")
    project.write(
        "bin/wrap", '#!/bin/sh\necho "$1" >> "$SCRATCH/wrapped"\nWRAPPED=$1; export WRAPPED; shift; "$@"\n'
    ).chmod(0o755)
    project.configure(suite={"wrapper": ["bin/wrap", "{part}"]})
    project.run()
    assert (project.root / "wrapped").read_text() == "part0\n"
    project.configure(suite={"wrapper": ["no-such-wrapper"]})
    assert "no-such-wrapper" in project.run(code=1).text


def test_no_capture_gives_tests_the_terminal_and_no_timeout(project):
    project.write(
        "tests/test_a.py",
        """
        import sys, time
        def test_0():
            assert sys.stdout.isatty() and input("name? ") == "kim"
            time.sleep(4.5)
        """,
    )
    terminal = Terminal(project, "-s", "--timeout", "4s")
    terminal.answer("name? ", "kim\n")
    assert terminal.end("1 passed") == 0


def test_no_capture_keeps_json_clean(project):
    project.write("tests/test_a.py", "def test_0(): print('chatter')")
    assert project.json("-s")["verdict"] == "passed"


@pytest.mark.parametrize("verb", [["run"], ["repro", "latest"]])
def test_pdb_opens_where_a_test_fails(project, verb):
    project.write("tests/test_a.py", "def test_0():\n    n = 21\n    assert not n\ndef test_1(): pass")
    project.run(code=1)
    terminal = Terminal(project, *verb, "--pdb")
    terminal.answer("(Pdb) ", "p n * 1001\n")
    terminal.answer("21021", "c\n")
    assert terminal.end("1 passed, 1 failed") == 1


@pytest.mark.parametrize(("body", "outcome"), [("assert False", "failed"), ("breakpoint(); pass", "not_run")])
def test_quitting_pdb_ends_the_run(project, body, outcome):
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
    assert terminal.end("0 passed, 2 failed") == 1 and project.started() == ["test_a.py::test_0"]
    said = Said("", "", project.root / "out")
    assert list(said.outcomes.values()) == [outcome, "not_run"] and not said.faults
    assert (project.root / "torn-down").exists()


def test_a_breakpoint_needs_the_terminal(project):
    project.write("tests/test_a.py", "def test_0():\n    n = 21\n    breakpoint()\n    assert n")
    assert "-s" in project.run(code=1).rows["test_a.py::test_0"]["reason"]
    terminal = Terminal(project, "-s")
    terminal.answer("(Pdb) ", "p n * 1001\n")
    terminal.answer("21021", "c\n")
    assert terminal.end("1 passed") == 0


@pytest.mark.parametrize(("flag", "prompt"), [("-s", "asleep"), ("--pdb", "(Pdb) ")])
def test_ctrl_c_on_the_terminal_cancels_the_run(project, flag, prompt):
    body = "print('asleep'); time.sleep(600)" if flag == "-s" else "assert False"
    project.write("tests/test_a.py", f"import time\ndef test_0(): {body}\ndef test_1(): pass")
    project.configure(servers={"web": SERVER})
    terminal = Terminal(project, flag)
    terminal.answer(prompt, "\x03")
    assert terminal.end("CANCELLED") == 130
    assert eventually(lambda: not project.survivors()) and project.started() == ["test_a.py::test_0"]
