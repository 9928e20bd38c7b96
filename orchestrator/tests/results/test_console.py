"""What terminals and CI systems get to read."""

import fcntl
import os
import pty
import re
import struct
import termios
from contextlib import suppress

import pytest
import xmlschema
from scratch import REPOSITORY

EVERY_KIND = r"""
    import os, pytest
    def test_passes(): pass
    def test_skips(): pytest.skip("<why>")
    def test_fails(): print("\x00\x1b[31m]]>\ufffe"); assert False
    def test_crashes(): os._exit(0)
    def test_flaky():
        if not os.path.exists("seen"):
            open("seen", "w").close()
            assert False
    @pytest.mark.xfail
    def test_expected(): assert False
"""


def test_junit_fits_the_schema_of_jenkins(project):
    schema = REPOSITORY / "target/junit-10.xsd"
    if not schema.exists():
        pytest.skip("run ci/setup-junit-schema")
    project.write("tests/test_a.py", EVERY_KIND)
    junit = project.run("--retries", 1, code=1).junit
    assert all(f"<{tag}" in junit for tag in ("flakyFailure", "rerunFailure", "skipped", "failure"))
    xmlschema.validate(junit, str(schema))


def on_a_terminal(project, columns):
    keys, screen = pty.openpty()
    fcntl.ioctl(screen, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    process = project.spawn("--out", project.new_folder(), stdout=screen, stderr=screen)
    os.close(screen)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(keys, 1 << 16):
            shown += chunk
    os.close(keys)
    assert process.wait(30) == 0
    return shown.decode()


def test_no_color_and_a_narrow_terminal_are_respected(project):
    project.write("tests/test_a.py", f"import time\ndef test_{'long_' * 20}(): time.sleep(0.7)\n")
    colour = re.compile(r"\x1b\[[0-9;]*m")
    project.env["TERM"] = "xterm"
    project.env.pop("NO_COLOR", None)
    assert colour.search(on_a_terminal(project, 100))
    project.env["NO_COLOR"] = "1"
    shown = on_a_terminal(project, 40)
    live = re.findall(r"part0 [^\r\n\x1b]* left[^\r\n\x1b]*", shown)
    assert not colour.search(shown) and all(len(line.rstrip()) <= 40 for line in live)
    assert live
