"""Entries that are pytest's command lines, with globs and display flags."""

import os
import subprocess
import sys

FILES = [
    "test_gemm_a.py",
    "test_gemm_b.py",
    "api/test_chat.py",
    "api/test_chat_on_cpu.py",
    "api/v2/test_chat2.py",
    "models/check_llama.py",
    "models/special_x/test_x.py",
    "models/test_qwen.py",
]

LINES = [
    "pytest -svvv -x --tb=short test_gemm_*.py --ignore test_gemm_b.py -k 01",
    "pytest --ignore-glob='*on_cpu.py' --ignore-glob=api/v2/ --ignore-glob='api' api/",
    "python3 -m pytest --durations 5 mod*/ --ignore-glob 'models/special*' -k 00",
    "pytest -q models/[a-d]*.py 'api/v2/test_chat2.py::test_01'",
]


def write_files(project):
    for file in FILES:
        project.passing(2, file)


def collected_through_a_shell(project, line):
    """The ids that plain pytest collects when a shell runs the line."""
    path = f"{os.path.dirname(sys.executable)}{os.pathsep}{project.env['PATH']}"
    command = f"{line} --collect-only --verbosity=-1 --rootdir=."
    options = {"cwd": project.root / "tests", "env": {**project.env, "PATH": path}, "text": True}
    output = subprocess.check_output(["sh", "-c", command], **options)
    return {test for test in output.splitlines() if "::" in test}


def test_entries_select_what_a_shell_and_pytest_select(project):
    write_files(project)
    project.write("tests/api/test_broken_on_cpu.py", "import no_such_module")
    project.listing([*LINES[:-1], f"{LINES[-1]} --timeout=90"])

    plan = project.json("plan")

    assert set(plan["tests"]) == set().union(*(collected_through_a_shell(project, line) for line in LINES))
    assert not plan.get("unimportable")
    assert plan["tests"]["api/v2/test_chat2.py::test_01"]["timeout_s"] == 90


def test_a_folder_named_pytest_is_no_command(project):
    _, second = project.passing(2, "pytest/test_b.py")
    project.passing(2, "test_c.py")
    project.listing(["pytest -k 01 -v"])

    assert list(project.json("plan")["tests"]) == [second]


def test_globs_apply_in_waivers_and_which_and_hide_no_broken_file(project):
    write_files(project)
    project.write("tests/test_gemm_c.py", "import no_such_module")
    project.listing(["-v test_gemm_*.py", "pytest **/test_chat?.py"])
    project.write("waives.txt", "test_gemm_[ab]*.py::test_01 SKIP\npytest **/test_chat?.py XFAIL\n")

    assert project.run(code=1).outcomes == {
        "-v test_gemm_*.py": "failed",
        "test_gemm_a.py::test_00": "passed",
        "test_gemm_a.py::test_01": "waived",
        "test_gemm_b.py::test_00": "passed",
        "test_gemm_b.py::test_01": "waived",
        "api/v2/test_chat2.py::test_00": "xpassed",
        "api/v2/test_chat2.py::test_01": "xpassed",
    }
    assert "Unit" in project.call("which", "test_gemm_a.py::test_00").stdout


def test_check_and_plan_name_each_wrong_line(project):
    write_files(project)
    wrong = ["pytest -v test_conv_*.py", "test_gemm_*.py::test_99", "TP=2 pytest api", "pytest api --shard-id=1"]
    project.listing([*LINES, *wrong])
    project.write("waives.txt", "test_gemm_*.py SKIP\ntest_conv_*.py SKIP\n")
    expected = ["test_conv_*.py", "test_99", "`env`", "`splits`", "test_conv_*.py"]

    for flags in (["--static"], []):
        findings = project.json("check", *flags, code=1)["findings"]
        messages = [finding["message"] for finding in findings if finding["code"] != "unlisted-test"]
        assert len(messages) == len(expected), messages
        for text, message in zip(expected, messages, strict=True):
            assert text in message
