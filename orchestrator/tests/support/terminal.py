"""Runs ci-run on a pseudo-terminal."""

import fcntl
import os
import pty
import select
import struct
import termios
from contextlib import suppress

# The index of the local modes in the result of `termios.tcgetattr`.
LOCAL_MODES = 3


def take_stdin_as_terminal():
    """A `preexec_fn` that makes stdin the controlling terminal, so that Ctrl-C and a hang-up send their signals."""
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def output_on_terminal(project, *args, columns=None):
    """Runs a command that must succeed, with stdout and stderr on a terminal. Returns all that it wrote."""
    master, slave = pty.openpty()
    if columns:
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    process = project.spawn(*args, stdout=slave, stderr=slave)
    os.close(slave)

    output = b""
    # Linux reports the end of a terminal's output as the error EIO.
    with suppress(OSError):
        for chunk in iter(lambda: os.read(master, 1 << 16), b""):
            output += chunk
    os.close(master)
    assert process.wait(30) == 0
    return output.decode()


class Terminal:
    """An interactive session with ci-run in the foreground."""

    def __init__(self, project, *args):
        self.master, self.slave = pty.openpty()
        self.unread = ""
        self.process = project.spawn(
            *args, stdin=self.slave, stdout=self.slave, stderr=self.slave, preexec_fn=take_stdin_as_terminal
        )

    def expect(self, text):
        """Reads the output up to and including `text`."""
        while text not in self.unread:
            readable, _, _ = select.select([self.master], [], [], 30)
            assert readable, f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.master, 1 << 16).decode(errors="replace")
        self.unread = self.unread.partition(text)[2]

    def answer(self, prompt, keys):
        self.expect(prompt)
        os.write(self.master, keys.encode())

    def finish(self, last_output):
        """Waits for that output and for the exit, checks that the terminal is usable, and returns the exit code."""
        self.expect(last_output)
        exit_code = self.process.wait(30)
        assert termios.tcgetattr(self.slave)[LOCAL_MODES] & termios.ECHO, "the terminal was left without echo"
        os.close(self.master)
        os.close(self.slave)
        return exit_code
