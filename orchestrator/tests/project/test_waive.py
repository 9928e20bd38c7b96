"""`ci-run waive`, and pipelines that run the waived tests."""

import pytest
from pipelines import run_pipeline, stage_outcomes

TESTS = "def test_good(): pass\ndef test_bad(): assert False\n"
GOOD = "test_a.py::test_good"


@pytest.fixture(autouse=True)
def with_tests(project):
    project.write("tests/test_a.py", TESTS)


def test_a_waiver_has_its_action_scope_and_expiry_and_takes_effect(project):
    flags = ["--action", "xfail", "--scope", "Unit", "--until", "2999-01-31"]

    output = project.call("waive", "test_a.py::test_bad", "--reason", "a bug (#12)", *flags)

    assert project.read("waives.txt") == "full:Unit/test_a.py::test_bad XFAIL (a bug (#12), until 2999-01-31)\n"
    assert "covers 1 test in Unit" in output.stdout
    assert project.run().outcomes["test_a.py::test_bad"] == "xfailed"
    assert project.json("check", "--strict")["findings"] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["test_a.py::test_godo", "--reason", "x"], GOOD),
        (["test_a.py", "--reason", "x"], "waives.txt:1: this is waived already"),
        ([GOOD, "--reason", " "], "--reason is empty"),
        ([GOOD, "--reason", "x)\ntest_a.py::test_bad SKIP (y"], "would not be read as it is meant"),
        ([GOOD, "--reason", "x) TIMEOUT (1"], "would not be read as it is meant"),
        ([GOOD, "--reason", "x", "--scope", "Uint"], "no stage has the scope"),
        ([GOOD, "--reason", "x", "--until", "2001-01-01"], "would have expired"),
    ],
)
def test_a_wrong_waiver_is_refused_and_the_file_stays(project, arguments, message):
    project.write("waives.txt", "test_a.py UNSTABLE (old)\n")

    assert message in project.call("waive", *arguments, code=2).stderr
    assert project.read("waives.txt") == "test_a.py UNSTABLE (old)\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_the_rest_of_the_file_stays_byte_for_byte(project, encoding, ending):
    kept = f"# é {ending}{ending}  test_a.py::test_bad   SKIP (x)  # why"
    real_file = project.root / "real.txt"
    real_file.write_bytes(f"{GOOD} SKIP (y){ending}{kept}".encode(encoding))
    real_file.chmod(0o640)
    (project.root / "waives.txt").symlink_to("real.txt")

    project.call("waive", "--remove-passing", project.run("--run-waived", code=1).folder)
    assert real_file.read_bytes() == kept.encode(encoding)

    project.call("waive", GOOD, "--reason", "z")
    assert real_file.read_bytes() == f"{kept}{ending}{GOOD} SKIP (z){ending}".encode(encoding)
    assert real_file.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("line", "flags", "why"),
    [
        ("test_a.py SKIP (x)", ["--test", GOOD], "test_bad was not run"),
        (f"{GOOD} UNSTABLE (x)", [], "passed only once"),
        (f"{GOOD} SKIP (x)", ["--simulate-gpus", "B200:1"], "without its real GPUs"),
    ],
)
def test_a_waiver_stays_without_proof(project, line, flags, why):
    project.write("waives.txt", line)

    output = project.call("waive", "--remove-passing", project.run("--run-waived", *flags).folder)

    assert why in output.stdout
    assert project.read("waives.txt") == line


def test_a_waiver_goes_only_once_it_has_passed_in_every_stage(project):
    project.configure(stages={"A": {}, "B": {}, "C": {}})
    project.write("waives.txt", f"full:A/{GOOD} SKIP (x)\nfull:B/{GOOD} XFAIL (x)\n")
    project.commit()

    folder = run_pipeline(project, "--run-waived")

    assert stage_outcomes(folder, "B-1") == {"test_good": "passed"}
    assert not (folder / "C-1").exists()
    project.write("waives.txt", project.read("waives.txt") + f"{GOOD} SKIP (everywhere)\n")
    assert f"in C, {GOOD} was not run" in project.call("waive", "--remove-passing", folder).stdout
    assert project.read("waives.txt") == f"{GOOD} SKIP (everywhere)\n"


def test_a_waiver_stays_if_its_test_passes_and_then_breaks_the_worker(project):
    project.write("tests/test_a.py", "import atexit, os\ndef test_good(): atexit.register(os.abort)\n")
    project.write("waives.txt", f"{GOOD} SKIP (aborts at exit)\n")
    project.disable_speedups()

    output = project.call("waive", "--remove-passing", project.run("--run-waived", code=1).folder)

    assert "kept" in output.stdout
    assert "unclean-exit" in output.stdout


@pytest.mark.parametrize("flags", [[], ["--test", GOOD]], ids=["same commit", "earlier commit"])
def test_a_run_from_before_the_waiver_proves_nothing(project, flags):
    project.write("tests/test_a.py", "def test_good(): pass\n")
    project.commit()
    old_run = project.run(*flags)
    project.write("waives.txt", f"{GOOD} SKIP (broken since)\n")
    if flags:
        project.commit()

    assert "did not have this waiver" in project.call("waive", "--remove-passing", old_run.folder).stdout


def test_a_run_of_an_earlier_commit_that_had_the_waiver_counts_once(project):
    project.write("waives.txt", f"{GOOD} UNSTABLE (x)\n")
    project.commit()
    first, second = (project.run("--run-waived").folder for _ in range(2))
    project.write("notes", "")
    project.commit()

    assert "passed only once" in project.call("waive", "--remove-passing", first, first).stdout
    assert "removed" in project.call("waive", "--remove-passing", first, second).stdout
