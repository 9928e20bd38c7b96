"""A file of three scratch tests, of which the second misbehaves. The others show that the damage stays with it."""

from sample_code import define, source

FIRST = "test_a.py::test_1"
SECOND = "test_a.py::test_2"
THIRD = "test_a.py::test_3"


def write_three_tests(project, setup="pass", call="pass", teardown="pass"):
    """The second test runs these pieces of code in its set-up, its body and its teardown."""
    code = source(
        "import ctypes, os, signal, subprocess, sys, threading, time, pytest",
        "@pytest.fixture",
        define("around()", setup, "yield", teardown),
        "def test_1(): pass",
        define("test_2(around)", 'print("so far so good")', call),
        "def test_3(): pass",
    )
    project.write("tests/test_a.py", code)
