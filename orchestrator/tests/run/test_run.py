"""A stage from its lists to its reports."""

import json
import os
import pty
import shutil
import xml.etree.ElementTree as ET
from collections import Counter
from contextlib import suppress


def planned(plan):
    return [test for part in plan["parts"] for test in part["tests"]]


def test_each_test_runs_once_where_the_plan_and_the_report_say(project):
    tests = project.passing(9) + project.passing(6, "deep/test_b.py")
    said = project.run("--parts", 3, "--no-steal")
    plan = json.loads((said.folder / "plan.json").read_text())
    assert said.outcomes == dict.fromkeys(tests, "passed")
    for part in plan["parts"]:
        assert [seen["id"] for seen in project.trace() if seen["part"] == part["name"]] == part["tests"]
        assert {said.rows[test]["part"] for test in part["tests"]} == {part["name"]}
    assert len(list(ET.fromstring(said.junit).iter("testcase"))) == 15
    assert said.stdout.splitlines()[-1] == "15 passed, 0 failed, 0 skipped"


def test_json_is_all_that_standard_output_holds(project):
    project.write("tests/test_a.py", "print('at import')\ndef test_loud():\n    print('in a test')\n    assert 0\n")
    project.configure(suite={"setup": [["echo", "in setup"]]})
    assert project.json(code=1)["verdict"] == "failed"
    assert planned(project.json("plan")) == ["test_a.py::test_loud"]


def test_the_plan_is_the_same_bytes_in_another_checkout_even_with_a_broken_import(project, tmp_path):
    project.passing(12)
    project.write("tests/test_broken.py", "from test_a import nothing\n")
    here = project.call("plan", "--parts", 3, "--json").stdout
    elsewhere = shutil.copytree(project.root, tmp_path / "a longer path", ignore=shutil.ignore_patterns("__pycache__"))
    assert project.call("plan", "--parts", 3, "--json", "-C", elsewhere).stdout == here


def test_splits_cover_the_stage_even_when_one_has_a_waiver_of_its_own(project):
    tests = project.passing(10)
    project.configure(stage={"splits": 3})
    project.write("waives.txt", f"{tests[0]} SKIP\n" + "".join(f"full:Unit-2/{test} SKIP\n" for test in tests[1:]))
    plans = [project.json("plan", "--stage", f"Unit-{split}") for split in (1, 2, 3)]
    shares = [planned(plan) + [one["id"] for one in plan["waived"]] for plan in plans]
    assert sorted(test for share in shares for test in share) == tests
    assert [len(planned(plan)) for plan in plans] == [3, 0, 3]
    assert len({plan["selection_id"] for plan in plans}) == 1


def test_an_empty_part_is_green_and_a_part_that_does_not_exist_is_an_error(project):
    project.passing(1)
    assert project.run("--parts", 3, "--part", "part2").outcomes == {}
    assert "part0 to part2" in project.call("--parts", 3, "--part", 3, code=2).stderr


def test_jobs_bounds_how_many_parts_run_at_once(project):
    project.passing(6)
    project.run("--parts", 3, "--jobs", 1)
    assert [seen["part"] for seen in project.trace()] == ["part0"] * 2 + ["part1"] * 2 + ["part2"] * 2


def test_what_a_test_is_told(project):
    project.write(
        "tests/test_a.py",
        """
        import json, os, pathlib, pytest, socket, tempfile
        @pytest.mark.parametrize("n", range(2))
        def test_sees(n):
            socket.socket(socket.AF_UNIX).bind(tempfile.mkdtemp() + "/" + "s" * 50)
            pathlib.Path(os.environ["CI_RUN_ARTIFACTS"], "env.json").write_text(json.dumps(dict(os.environ)))
        """,
    )
    project.configure(suite={"env": {"CACHE": "c/{part}", "WHO": "suite"}}, stage={"env": {"WHO": "stage"}})
    said = project.run("--stage", "Unit-1", "--parts", 2, "--no-steal")
    first, second = (json.loads((said.folder / f"part{k}/artifacts/env.json").read_text()) for k in (0, 1))
    told = [second[name] for name in ("CI_RUN_PART", "CI_RUN_STAGE", "CACHE", "WHO", "PYTHONHASHSEED")]
    assert told == ["part1", "Unit-1", "c/part1", "stage", "0"]
    (_, lower_end), (higher_start, higher_end) = sorted(
        tuple(map(int, env["CI_RUN_PORTS"].split("-"))) for env in (first, second)
    )
    assert lower_end < higher_start <= higher_end - 15
    assert first["TMPDIR"] != second["TMPDIR"] and not os.path.exists(first["TMPDIR"])
    assert "CUDA_VISIBLE_DEVICES" not in first


def test_setup_runs_once_and_its_failure_is_red(project):
    project.passing(2)
    project.configure(suite={"setup": [["sh", "-c", "echo ran >> setups"]] * 2})
    project.run("--parts", 2)
    assert (project.root / "setups").read_text() == "ran\n"
    project.configure(suite={"setup": [["sh", "-c", "echo no compiler; exit 7"]]})
    said = project.run(code=1)
    assert said.faults == ["setup"] and "no compiler" in said.stderr and "status 7" in said.stdout
    assert not project.started()


def test_a_folder_used_twice_holds_the_last_run_that_was_not_refused(project):
    project.passing(3)
    out = project.run("--parts", 3).folder
    project.call("--out", out)
    assert [part.name for part in out.glob("part*")] == ["part0"]
    project.write("waives.txt", "<<<<<<< HEAD\n")
    report = (out / "report.json").read_text()
    project.call("--out", out, code=2)
    assert (out / "report.json").read_text() == report


def test_flags_before_another_verb_are_refused_rather_than_lost(project):
    assert "only -C" in project.call("--parts", 2, "plan", code=2).stderr


def test_a_terminal_gets_a_live_line_for_each_part(project):
    project.write("tests/test_a.py", "import time\n" + "".join(f"def test_{n}(): time.sleep(.4)\n" for n in range(4)))
    project.env["TERM"] = "xterm"
    ours, theirs = pty.openpty()
    run = project.spawn("--parts", 2, stdout=theirs, stderr=theirs)
    os.close(theirs)
    screen = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            screen += chunk
    assert run.wait(30) == 0
    words = Counter(screen.decode().replace("\x1b", " ").split())
    assert b"\x1b[2K" in screen and words["left"] > 2
