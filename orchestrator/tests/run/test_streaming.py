"""`--stream` shows the output of tests and servers while they run."""

import json
import re
import subprocess

from scratch import HTTP_SERVER, eventually, results_in

WAIT_FOR_FLAG = "import os, time\nwhile not os.path.exists('../flag'): time.sleep(0.02)\n"
SECRET = "hunter2-0123456789"


def write_script(project, name, text):
    project.write(f"tests/{name}", f"{text}\nassert True\n")


def test_parts_stream_side_by_side_in_whole_inert_lines(project):
    for letter in "ab":
        lines = f"for _ in range(200): print('{letter}' * 3000)\n"
        write_script(project, f"test_{letter}.py", f"{lines}print('bar {letter}', end='', flush=True)\n{WAIT_FOR_FLAG}")
    with (project.root / "tests/test_a.py").open("a") as script:
        script.write("print(); print('::error::x ##[error]y \\x1b[2J', os.environ['HF_TOKEN'])\n")
    server = {**HTTP_SERVER, "command": ["sh", "-c", 'echo "up $HF_TOKEN"; exec "$@"', "sh", *HTTP_SERVER["command"]]}
    project.configure(suite={"runner": "script"}, servers={"web": server})
    project.env["HF_TOKEN"] = SECRET
    console = project.new_folder() / "console"

    with console.open("w") as stderr:
        process = project.spawn("--stream", "-n2", "--json", stdout=subprocess.PIPE, stderr=stderr)
    # Both tests are still running, and neither has ended its last line.
    eventually(lambda: "| bar a\n" in console.read_text() and "| bar b\n" in console.read_text())
    project.write("flag", "")

    assert json.loads(process.communicate(timeout=60)[0])["verdict"] == "passed"
    text = console.read_text()
    assert len(re.findall(r"^\[part[01]\] \| (?:a{3000}|b{3000})$", text, re.MULTILINE)) == 400
    assert "] | ::error::x ## [error]y  ***\n" in text
    assert "[part1 web] | up ***\n" in text
    assert SECRET not in text


def test_a_flood_into_a_blocked_console_still_times_out(project):
    write_script(project, "test_flood.py", "while True: print('x' * 1000)")
    project.configure(suite={"runner": "script"})
    out = project.new_folder()

    process = project.spawn(
        "--stream", "--timeout", "2s", "--out", out, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    )
    eventually((out / "report.json").exists)
    _, console = process.communicate(timeout=60)

    assert results_in(out).outcomes == {"test_flood.py": "timed_out"}
    assert len(console) < 13 << 20
    assert b"too fast to show" in console


def test_repro_and_pipeline_stream_too(project):
    project.write("tests/test_a.py", "def test_talks(): print('hello', end='')")

    pipeline = project.run("--stream", verb="pipeline")
    repro = project.run(pipeline.folder / "Unit-1", "--stream", verb="repro")

    assert re.search(r"^\[Unit-1.*\] \[part0\] \| hello$", pipeline.stderr, re.MULTILINE)
    assert "[part0] | hello\n" in repro.stderr
