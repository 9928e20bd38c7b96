"""The console: live progress on a terminal, and a pipe that nobody reads."""

import fcntl
import os
import re
import signal

import pytest
from scratch import eventually, results_in
from terminal import output_on_terminal

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
ERASE_LINE = "\x1b[2K"


def test_a_terminal_gets_a_live_line_for_each_part(project):
    slow_tests = "".join(f"def test_{number}(): time.sleep(0.4)\n" for number in range(4))
    project.write("tests/test_a.py", "import time\n" + slow_tests)
    project.env["TERM"] = "xterm"

    output = output_on_terminal(project, "--parts", 2)

    assert ERASE_LINE in output
    # Each live line says how much is left.
    assert output.replace("\x1b", " ").split().count("left") > 2


def test_no_color_and_the_width_of_the_terminal_are_respected(project):
    project.write("tests/test_a.py", f"import time\ndef test_{'long_' * 20}(): time.sleep(0.7)\n")
    project.env["TERM"] = "xterm"
    project.env.pop("NO_COLOR", None)
    assert COLOUR.search(output_on_terminal(project, "--out", project.new_folder(), columns=100))

    project.env["NO_COLOR"] = "1"
    output = output_on_terminal(project, "--out", project.new_folder(), columns=40)

    assert not COLOUR.search(output)
    live_lines = re.findall(r"part0 [^\r\n\x1b]* left[^\r\n\x1b]*", output)
    assert live_lines
    assert all(len(line.rstrip()) <= 40 for line in live_lines)


FILLS_THE_CONSOLE_THEN_HANGS = """
    import time
    import pytest
    @pytest.mark.parametrize("n", range(300))
    def test_that_fills_the_console(n): pass
    def test_hangs(): time.sleep(1000)
"""


@pytest.fixture
def unread_pipe():
    """The writing end of a small pipe that nobody reads."""
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    yield writer
    os.close(reader)
    os.close(writer)


def test_a_blocked_console_does_not_delay_a_timeout(project, unread_pipe):
    project.write("tests/test_a.py", FILLS_THE_CONSOLE_THEN_HANGS)
    project.write("test-db/all.txt", "test_a.py::test_that_fills_the_console\ntest_a.py::test_hangs TIMEOUT (1s)\n")
    project.configure(stage={"context": "all"})
    folder = project.new_folder()

    process = project.spawn("--out", folder, stdout=unread_pipe, stderr=unread_pipe)

    eventually((folder / "report.json").exists, 60)
    assert results_in(folder).report["totals"] == {"passed": 300, "timed_out": 1}
    # Only ci-run itself may remain, waiting to write the rest of its output.
    eventually(lambda: set(project.survivors()) <= {process.pid})


@pytest.mark.parametrize("command", [["run"], ["pipeline", "--detailed-log"]])
def test_a_blocked_console_does_not_delay_a_cancel(project, unread_pipe, command):
    project.write("tests/test_a.py", FILLS_THE_CONSOLE_THEN_HANGS)
    process = project.spawn(*command, stdout=unread_pipe, stderr=unread_pipe)
    eventually(lambda: "test_a.py::test_hangs" in project.started(), 60)

    process.terminate()

    assert process.wait(60) == 128 + signal.SIGTERM
    eventually(lambda: not project.survivors())
