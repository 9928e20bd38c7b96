"""Builds the Python source of scratch tests from pieces, each of which may be indented as the test around it is."""

import textwrap


def source(*pieces):
    """Joins pieces of code, each without its common indent and its leading and trailing blank lines."""
    return "".join(textwrap.dedent(piece).strip("\n") + "\n" for piece in pieces)


def block(header, *pieces):
    """A compound statement. `block("if ready", "go()")` is `if ready:` with `go()` indented below it."""
    return f"{header}:\n" + textwrap.indent(source(*pieces), "    ")


def define(signature, *pieces):
    """A function, as in `define("test_it(tmp_path)", "assert tmp_path.exists()")`."""
    return block(f"def {signature}", *pieces)
