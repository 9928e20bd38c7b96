"""The labels that `ci-run triage` gives, and the runs that they cost."""

import sys

import pytest
from scratch import eventually, folder_contents
from triaging import commit, diagnoses, labels

CHECKS_M = "import m\ndef test_it(): assert m.OK\n"
FAILS_ONCE = """
def test_once():
    flag = os.environ["SCRATCH"] + "/flag"
    has_failed = os.path.exists(flag)
    open(flag, "w").close()
    assert has_failed
"""


def test_each_kind_of_red_test_gets_its_label_and_nothing_of_the_users_changes(project):
    tests = """
import os, m
STATE = []
def test_mine(): assert m.MINE
def test_old(): assert m.OLD
def test_pollutes(): STATE.append(1)
def test_victim(): assert not STATE
"""
    base = commit(project, test_a=tests + FAILS_ONCE, m="MINE, OLD = True, False\n")
    commit(project, m="MINE, OLD = False, False\n", test_b="def test_added(): assert False\n")
    run = project.run(code=1)
    before = folder_contents(run.folder), folder_contents(project.root / ".git")

    found = diagnoses(project, base, run=run)

    assert {name: row["label"] for name, row in found.items()} == {
        "test_mine": "new",
        "test_added": "new",
        "test_old": "broken_on_base",
        "test_victim": "needs_earlier_tests",
        "test_once": "flaky",
    }
    assert found["test_victim"]["culprits"] == ["test_a.py::test_pollutes"]
    assert "on the base it fails after them too" in found["test_victim"]["evidence"]
    assert found["test_old"]["base"] == {"passed": 0, "failed": 4}
    assert (folder_contents(run.folder), folder_contents(project.root / ".git")) == before
    assert project.git("status", "--short") == ""


@pytest.mark.parametrize(
    ("on_base", "here", "label"),
    [
        ("def check(): assert 0.71 > 0.8", "\n\n# moved\ndef check(): assert 0.71 > 0.8", "broken_on_base"),
        ("A = 0.71\ndef check(): assert A > 0.8", "A = 0.12\ndef check(): assert A > 0.8", "new"),
        (
            "A = 1\ndef check(): raise OSError(f'bad:\\n\\nx\\n{A}')",
            "A = 2\ndef check(): raise OSError(f'bad:\\n\\nx\\n{A}')",
            "new",
        ),
        ("def check(): open(__file__ + '.bin')", "def check(): open(__file__ + '.bin')\n#", "broken_on_base"),
        ("import os\ndef check(): os.abort()", "import os\ndef check(): os.abort()\n#", "broken_on_base"),
    ],
    ids=["moved line", "worse value", "later line of the message", "path of the checkout", "crash"],
)
def test_only_the_same_failure_on_the_base_is_an_excuse(project, on_base, here, label):
    base = commit(project, test_a="import m\ndef test_it(): m.check()\n", m=on_base)
    commit(project, m=here)

    assert labels(project, base) == {"test_it": label}


def test_a_command_that_fails_with_other_last_words_is_new(project):
    commands = {name: {"run": ["sh", f"{name}.sh"]} for name in ("same", "other")}
    project.configure(suites={"e2e": {"runner": "command", "commands": commands}})
    project.write("same.sh", "echo no driver; exit 1")
    project.write("other.sh", "echo no driver; exit 1")
    base = commit(project)
    project.write("other.sh", "echo wrong tokens; exit 1")
    commit(project)

    assert sorted(labels(project, base).items()) == [("other", "new"), ("same", "broken_on_base")]


def test_removing_the_waiver_of_a_broken_test_is_the_changes_fault(project):
    project.write("waives.txt", "test_a.py::test_it SKIP (broken)\n")
    base = commit(project, test_a=CHECKS_M + "def test_fine(): pass\n", m="OK = False\n")
    assert labels(project, base, run=project.run("--run-waived", code=1)) == {"test_it": "broken_on_base"}

    project.write("waives.txt", "")

    assert "the base waives it" in diagnoses(project, base)["test_it"]["evidence"]


def test_files_that_do_not_import_are_labelled(project):
    base = commit(project, test_a=CHECKS_M, test_b="import absent\n", m="OK = True\n")
    commit(project, m="OK = \n")

    assert labels(project, base) == {"test_a.py": "new", "test_b.py": "broken_on_base"}


def test_a_server_that_no_longer_starts_is_the_changes_fault(project):
    project.passing(5)
    project.configure(servers={"api": {"command": ["sh", "serve.sh", "{port}"]}})
    project.write("serve.sh", f"exec {sys.executable} -m http.server -b 127.0.0.1 $1")
    base = commit(project)
    project.write("serve.sh", "exit 1")

    assert set(labels(project, base).values()) == {"new"}


MANY_CASES = "import m, pytest\n@pytest.mark.parametrize('n', range(60))\ndef test_it(n): m.load(n)\n"
HUB_IS_DOWN = "def load(n): raise ConnectionError('hub is down')\n"


@pytest.mark.parametrize(("on_base", "label"), [("def load(n): pass\n", "new"), (HUB_IS_DOWN, "broken_on_base")])
def test_many_tests_with_one_cause_are_tried_through_a_few(project, on_base, label):
    base = commit(project, test_a=MANY_CASES, m=on_base)
    project.write("tests/m.py", HUB_IS_DOWN)

    found = diagnoses(project, base)

    assert [row["label"] for row in found.values()] == [label] * 60
    assert len(set(project.started())) <= 6
    assert found["test_it[1]"]["like"] or found["test_it[2]"]["like"]


def test_a_new_case_among_old_ones_with_the_same_cause_is_not_excused(project):
    tests = MANY_CASES.replace("60", "8")
    base = commit(project, test_a=tests, m="GOOD = [2]\ndef load(n): assert n in GOOD, 'wrong'\n")
    project.write("tests/m.py", "GOOD = []\ndef load(n): assert n in GOOD, 'wrong'\n")

    found = labels(project, base)

    assert found.pop("test_it[2]") == "new"
    assert set(found.values()) == {"broken_on_base"}


@pytest.mark.usefixtures("shared")
def test_a_pass_in_the_store_spares_the_base(project):
    base = commit(project, test_a=CHECKS_M, m="OK = True\n")
    project.run()
    commit(project, m="OK = False\n")

    output = project.call("triage", project.run(code=1).folder, "--base", base)

    assert "new test_a.py::test_it" in output.stdout
    assert "the store has a pass" in output.stdout
    assert "checking out" not in output.stderr


SLOW_THE_SECOND_TIME = """
import os, time
def test_slow():
    time.sleep(1000 if os.path.exists(os.environ["SCRATCH"] + "/flag") else 0)
    assert False
"""


def test_the_budget_ends_a_trial_and_leaves_its_test_unknown(project):
    base = commit(project, test_a=SLOW_THE_SECOND_TIME)
    run = project.run(code=1)
    project.write("flag", "")

    row = diagnoses(project, base, "--budget", "2s", run=run)["test_slow"]

    assert row["label"] == "unknown"
    assert "budget ran out" in row["evidence"]
    assert not project.survivors()


def test_a_signal_leaves_no_process_and_no_checkout(project):
    temporary = project.new_folder()
    project.env["TMPDIR"] = str(temporary)
    base = commit(project, test_a="import m\ndef test_it(): m.go()\n", m="import time\ndef go(): time.sleep(1000)\n")
    commit(project, m="def go(): assert False\n")
    process, _ = project.spawn_logged("triage", project.run(code=1).folder, "--base", base)
    eventually(lambda: len(project.started()) == 5, 60)
    assert list(temporary.glob("*/project/.git"))

    process.terminate()

    assert process.wait(60) == 143
    assert not list(temporary.glob("*/project"))
    eventually(lambda: not project.survivors())


def test_a_pipeline_shows_the_labels_and_keeps_its_verdict(project):
    base = commit(project, test_a=CHECKS_M, m="OK = False\n")
    summary = project.new_folder() / "summary.md"
    project.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}

    output = project.run("--triage", "--base", base, verb="pipeline", code=1)

    assert "broken_on_base test_a.py::test_it" in output.stdout
    assert output.stdout.endswith(": FAILED\n")
    assert "**broken_on_base**" in summary.read_text()


def test_a_wrong_base_is_refused_before_any_test_runs(project):
    commit(project, test_a=CHECKS_M, m="OK = False\n")

    assert "--base nowhere" in project.run("--triage", "--base", "nowhere", verb="pipeline", code=2).stderr
    assert project.started() == []


def test_the_bot_replies_with_the_labels(site):
    site.project.write("tests/test_b.py", "def test_red(): assert False\n")
    site.push(1)
    site.serve()

    reply = site.ask("/bot run --triage")

    assert reply.startswith("**FAILURE")
    assert "- **new** ` test_b.py::test_red `" in reply


def test_a_fault_that_shows_only_with_a_cold_cache_is_new(project):
    builds = "import os\ndef build():\n    if os.path.exists('../values'): return 1\n    open('../values', 'w')\n"
    base = commit(project, test_a="import m\ndef test_it(): assert m.build()\n", m=builds + "    return 1\n")
    commit(project, m=builds)

    assert "only the first time in a checkout, and passes" in diagnoses(project, base)["test_it"]["evidence"]


def test_a_failure_under_another_variable_is_not_flaky(project):
    project.configure(suite={"runner": "script"})
    base = commit(project, test_a="import os\nif __name__ == '__main__':\n    assert not os.getenv('BACKEND')\n")
    run = project.run(code=1, env=project.env | {"BACKEND": "fast"})

    row = diagnoses(project, base, run=run)["test_a.py"]

    assert row["label"] == "unknown"
    assert "variable BACKEND" in row["evidence"]


def test_a_failure_under_a_variable_that_only_a_tool_reads_is_not_flaky(project):
    project.configure(suite={"runner": "script"})
    base = commit(project, test_a="if __name__ == '__main__':\n    raise SystemExit(0 if __debug__ else 1)\n")
    run = project.run(code=1, env=project.env | {"PYTHONOPTIMIZE": "1"})

    assert "variable PYTHONOPTIMIZE" in diagnoses(project, base, run=run)["test_a.py"]["evidence"]


def test_the_seed_that_a_pipeline_gives_its_jobs_is_no_other_variable(project):
    base = commit(project, test_a="import os\nSEED = os.environ['PYTHONHASHSEED']\n" + FAILS_ONCE)

    output = project.run("--triage", "--base", base, verb="pipeline", code=1)

    assert "flaky test_a.py::test_once" in output.stdout


def test_a_further_failure_behind_an_old_one_is_new(project):
    tests = "import m, pytest\n@pytest.fixture\ndef it():\n    yield\n    assert m.OK\ndef test_it(it): assert False\n"
    base = commit(project, test_a=tests, m="OK = True\n")
    commit(project, m="OK = False\n")

    assert labels(project, base) == {"test_it": "new"}


@pytest.mark.parametrize("folder", [".cache/kernels", ".triton"])
@pytest.mark.parametrize("is_emptied", [False, True], ids=["filled by the run", "filled by a trial"])
def test_a_pass_with_a_cache_outside_the_checkout_that_a_failure_filled_is_not_flaky(project, folder, is_emptied):
    home = project.new_folder()
    project.env["HOME"] = str(home)
    kernel = home / folder / "kernel"
    kernel.parent.mkdir(parents=True)
    base = commit(
        project,
        test_a=f"import os\ndef test_it(): assert os.path.exists('{kernel}') or open('{kernel}', 'w').close()\n",
    )
    run = project.run(code=1)
    if is_emptied:
        kernel.unlink()

    row = diagnoses(project, base, run=run)["test_it"]

    assert row["label"] == "unknown"
    assert str(kernel) in row["evidence"]


def test_a_flake_that_reads_an_older_cache_is_flaky(project):
    model = project.new_folder() / "cache/model"
    model.parent.mkdir()
    model.touch()
    base = commit(project, test_a=f"import os\nopen('{model}').close()\n" + FAILS_ONCE)

    assert labels(project, base) == {"test_once": "flaky"}
