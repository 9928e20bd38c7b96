"""Which passes `--affected` reuses, what it says about that, and in what order the other tests run."""

import json
import shutil
import sys

import pytest
from changes import ONE, TWO
from scratch import BINARY

USES = "test_a.py::test_uses"
BYSTANDER = "test_z.py::test_bystander"


@pytest.fixture
def recorded(project):
    project.write("tests/m.py", ONE)
    project.write("tests/test_a.py", "import m\ndef test_uses(): assert m.f() == 1")
    project.write("tests/test_z.py", "def test_bystander(): pass")
    project.run("--affected")
    return project


def ran(run):
    return {test for test, outcome in run.outcomes.items() if outcome != "reused"}


def test_an_earlier_pass_counts_again_once_an_edit_is_undone(recorded):
    recorded.write("tests/m.py", "def f(): return 3 - 2")
    assert ran(recorded.run("--affected")) == {USES}
    recorded.write("tests/m.py", ONE)

    run = recorded.run("--affected")

    assert ran(run) == set()
    assert not run.report["partial"] and run.report["affected"]["tests"] == 2
    assert "--affected reused 2 tests, which saved" in run.text
    assert "--affected reused 2 tests" in (run.folder / "report.html").read_text()


def test_why_names_the_change(recorded):
    recorded.write("tests/m.py", TWO)

    assert recorded.call("why", "*").stdout.splitlines() == [
        f"{USES} runs: f changed in tests/m.py",
        f"{BYSTANDER} is reused: passed before, and nothing that it used has changed",
    ]
    assert "no test that is named" in recorded.call("why", "test_a.py::test_typo", code=2).stderr


def test_an_audit_reports_an_escape_and_the_test_then_runs_until_it_passes(project):
    project.write("tests/test_a.py", "import os\ndef test_uses(): assert 'CI_UNSEEN' not in os.environ")
    project.write("tests/test_z.py", "def test_bystander(): pass")
    project.run("--affected=audit")
    project.env["CI_UNSEEN"] = "1"

    audit = project.run("--affected=audit", code=1)

    assert ran(audit) == {USES, BYSTANDER}
    assert audit.report["affected"]["escapes"] == [USES]
    assert f"escape: {USES}" in audit.text
    assert ran(project.run("--affected", code=1)) == {USES}


def test_a_failure_in_a_run_without_the_flag_cancels_the_pass(recorded):
    recorded.write("tests/m.py", TWO)
    recorded.run(code=1)
    recorded.write("tests/m.py", ONE)

    assert ran(recorded.run("--affected")) == {USES}


def test_flaky_skipped_waived_tied_and_named_tests_always_run(project):
    project.write(
        "tests/test_a.py",
        """
        import os, pytest
        def test_flaky():
            with open(os.environ["TMPDIR"] + "/tries", "a") as tries:
                assert tries.write("x") and tries.tell() > 1
        def test_skipped(): pytest.skip()
        def test_waived(): pass
        def test_named(): pass
        def test_plain(): pass
        """,
    )
    project.write("tests/test_b.py", "class TestTied:\n    def test_named(self): pass\n    def test_tied(self): pass")
    project.write("waives.txt", "test_a.py::test_waived UNSTABLE")
    project.configure(retries=1, always_run=["*::test_named"], suite={"keep_together": "class"})
    first = project.run("--affected")

    assert ran(project.run("--affected")) == first.outcomes.keys() - {"test_a.py::test_plain"}


def test_a_variable_reaches_the_tests_that_read_it(project):
    project.write("tests/test_a.py", "import os\ndef test_uses(): os.getenv('MY_' + 'MODE')")
    project.write("tests/test_b.py", "import os\ndef test_shell(): os.system('sh b.sh')")
    project.write("tests/b.sh", "echo $MY_MODE")
    project.write("tests/test_z.py", "import os\ndef test_bystander(): os.environ.copy()")
    project.run("--affected")
    project.env["MY_MODE"] = "fast"

    assert ran(project.run("--affected")) == {USES, "test_b.py::test_shell"}


def test_other_settings_run_everything(recorded):
    recorded.configure(timeout="5m")
    assert "runs: the project file changed" in recorded.call("why", BYSTANDER).stdout
    recorded.configure()
    assert ran(recorded.run("--affected", "--simulate-gpus", "H100:1")) == {USES, BYSTANDER}
    recorded.write("tests/pytest.ini", "[pytest]\n")
    assert ran(recorded.run("--affected")) == {USES, BYSTANDER}


def test_a_file_that_changes_during_the_run_is_not_trusted(project):
    project.write("tests/count", "0")
    project.write(
        "tests/test_a.py",
        "import pathlib\ndef test_uses():\n    file = pathlib.Path('count')\n"
        "    file.write_text(file.read_text() + '0')",
    )
    project.run("--affected")

    assert "tests/count changed while it last ran" in project.call("why", USES).stdout


def test_a_suite_with_a_coverage_floor_is_never_reused(recorded):
    recorded.load_plugins()
    recorded.write_addopts("--cov=m --cov-fail-under=100")
    assert "coverage floor needs all its tests" in recorded.run("--affected").stderr

    assert ran(recorded.run("--affected")) == {USES, BYSTANDER}


def test_likely_failures_go_first(project):
    project.write("tests/m.py", ONE)
    project.write("tests/test_a.py", "def test_named(): pass")
    project.write("tests/test_b.py", "import m\ndef test_near(): m.f()")
    project.write("tests/test_c.py", "def test_edited(): pass")
    project.write("tests/test_d.py", "def test_red(): assert False")
    project.configure(always_run=["*::test_named"])
    project.run("--affected", code=1)
    project.write("tests/m.py", TWO)
    project.write("tests/test_c.py", "def test_edited(): assert True")

    plans = [project.call("plan", "--affected", "--json").stdout for _ in range(2)]

    order = [test.partition("::")[2] for test in json.loads(plans[0])["parts"][0]["tests"]]
    assert order == ["test_red", "test_edited", "test_near", "test_named"]
    assert plans[0] == plans[1]
    assert len(project.run("--affected", code=1).outcomes) == 4


def test_old_passes_are_carried_into_a_new_record(recorded):
    """Copies of the newest record stand for the many runs in which only one test ran."""
    recorded.write("tests/m.py", "def f(): return 3 - 2")
    recorded.run("--affected")
    folder = recorded.root / ".ci-run/uses/Unit"
    oldest, newest = sorted(folder.iterdir())
    for number in range(2):
        shutil.copy(newest, newest.with_stem(f"{newest.stem}{number}"))
    recorded.run("--affected")
    oldest.unlink()

    assert ran(recorded.run("--affected")) == set()
    recorded.write("tests/test_z.py", "def test_bystander(): assert False")
    assert ran(recorded.run("--affected", code=1)) == {BYSTANDER}


def test_a_damaged_record_only_makes_its_tests_run(recorded):
    [record] = recorded.root.glob(".ci-run/uses/Unit/*")
    record.write_text(json.dumps(json.loads(record.read_text()) | {"groups": []}))

    assert ran(recorded.run("--affected")) == {USES, BYSTANDER}


def test_where_the_kernel_refuses_the_recorder_everything_runs(recorded):
    """A tree can have only one listener, so a run inside a recorded run is refused."""
    inner = [BINARY, "-C", str(recorded.root), "--affected", "--out", str(recorded.root.parent / "inner")]
    outer = recorded.new_folder()
    (outer / "ci-run.yml").write_text(
        json.dumps({"suites": {"s": {"runner": "command", "commands": {"inner": inner}}}})
    )

    said = recorded.call("-C", outer, "--affected", "--stream").text

    assert "--affected cannot record what these tests use: another program traces" in said
    assert "2 passed" in said


def test_a_server_counts_for_its_tests_by_function(project):
    project.write("m.py", ONE + "def g(): pass\n")
    project.write(
        "server.py",
        """
        import m, signal, socket, sys
        m.f()
        listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
        signal.pause()
        """,
    )
    project.passing(2)
    project.write("tests/test_z.py", "def test_bystander(): pass")
    project.configure(servers={"api": {"command": [sys.executable, "server.py", "{port}"], "tests": ["test_a.py*"]}})
    project.run("--affected")

    project.write("m.py", ONE + "def g(): return 5\n")
    assert len(ran(project.run("--affected"))) == 1
    project.write("m.py", TWO)
    assert ran(project.run("--affected")) == {"test_a.py::test_00", "test_a.py::test_01"}


def test_commands_scripts_and_prepare_are_recorded(project):
    project.write("a.sh", "true")
    project.write("b.sh", "cat made")
    project.write("make.sh", "echo 1 > made")
    project.write("scripts/m.py", ONE)
    project.write("scripts/test_uses.py", "import m\nassert m.f()")
    project.write("scripts/test_other.py", "assert True")
    suites = {
        "a": {"runner": "command", "commands": {"a": ["sh", "a.sh"], "other": ["true"]}},
        "b": {"runner": "command", "commands": {"b": ["sh", "b.sh"]}, "prepare": [["sh", "make.sh"]]},
        "scripts": {"runner": "script", "root": "scripts"},
    }
    project.configure(suites=suites)
    project.run("--affected")
    project.remove("made")
    assert ran(project.run("--affected")) == set()

    project.write("a.sh", ":")
    project.write("make.sh", "echo 2 > made")
    project.write("scripts/m.py", TWO)

    assert ran(project.run("--affected")) == {"a", "b", "test_uses.py"}


def test_a_search_of_the_environment_depends_on_the_variables_that_the_project_may_mean(project):
    project.write("tests/test_a.py", "import os\ndef test_uses(): [name for name in os.environ if 'SHOP_' in name]")
    project.write("tests/test_z.py", "def test_bystander(): pass")
    project.run("--affected")

    project.env["INVOCATION_ID"] = "1"
    assert ran(project.run("--affected")) == set()
    project.env["SHOP_RETRIES"] = "5"
    assert ran(project.run("--affected")) == {USES}


def test_a_file_that_a_library_reads_counts_for_the_tests_that_find_it_cached(project):
    libraries = project.new_folder()
    (libraries / "templates.py").write_text("import functools\nload = functools.cache(lambda name: open(name).read())")
    project.env["PYTHONPATH"] = str(libraries)
    project.write("tests/page", "1")
    project.write(
        "tests/test_a.py",
        "from templates import load\ndef test_first(): load('page')\ndef test_uses(): assert load('page') == '1'",
    )
    project.run("--affected")
    project.write("tests/page", "2")

    assert project.run("--affected", code=1).outcomes[USES] == "failed"
