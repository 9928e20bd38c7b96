"""What pytest does once for a whole session is done once, on the results of all workers, parts and splits."""

import json
import shutil
import sys
import xml.etree.ElementTree as ElementTree

import pytest

LIBRARY = "def a():\n    return 1\ndef b():\n    return 2\n"
UNUSED = "def c():\n    x = 1\n    return x\n"


def with_plugins(project, *plugins, options=""):
    loads = " ".join(f"-p {plugin}" for plugin in plugins)
    project.write("tests/pytest.ini", f"[pytest]\naddopts = {loads} {options}\n")


def covered(project, **keys):
    """Each of two tests covers half of the library, and the floor is 100%."""
    with_plugins(project, "pytest_cov", options="--cov=lib --cov-fail-under=100")
    project.write("tests/lib.py", LIBRARY)
    for name in "ab":
        project.write(f"tests/test_{name}.py", f"import lib\ndef test_it(): lib.{name}()\n")
    project.configure(**keys)


def run_apart(project, parts=2, checkouts=None):
    """Runs each part of one plan on its own, and returns the arguments for a merge."""
    plan = project.new_folder() / "plan.json"
    plan.write_text(project.call("plan", "--parts", parts, "--json").stdout)
    folders = [project.new_folder() for _ in range(parts)]
    for part, folder in enumerate(folders):
        project.call("--plan", plan, "--part", part, "--out", folder, cwd=(checkouts or {}).get(part, project.root))
    return ["--plan", plan, *folders]


def snapshots(project):
    with_plugins(project, "syrupy")
    for name in "ab":
        project.write(f"tests/test_{name}.py", "def test_1(snapshot): assert 1 == snapshot\n")
    project.run("--parts", 2, "--", "--snapshot-update")
    return sorted((project.root / "tests/__snapshots__").iterdir())


def test_snapshots_are_kept_unless_all_results_show_them_unused(project):
    files = snapshots(project)
    assert [file.name for file in files] == ["test_a.ambr", "test_b.ambr"]
    for narrowing in ["--parts", 2, "--part", 1], ["--test", "test_a.py"], ["-k", "test_a"]:
        project.run(*narrowing, "--", "--snapshot-update")
        assert all(file.exists() for file in files), narrowing

    project.write("tests/test_b.py", "import no_such_module\n")
    project.run("--", "--snapshot-update", code=1)
    assert files[1].exists()

    project.write("tests/test_b.py", "def test_1(): pass\n")
    assert project.run("--parts", 2, code=1).faults == ["session"]
    project.run("--parts", 2, "--", "--snapshot-update")
    assert [file.exists() for file in files] == [True, False]


def test_merge_finds_an_unused_snapshot_of_parts_from_other_checkouts(project, tmp_path):
    snapshots(project)
    elsewhere = {1: shutil.copytree(project.root, tmp_path / "other", symlinks=True)}
    project.run(*run_apart(project, checkouts=elsewhere), verb="merge")
    project.write("tests/test_b.py", "def test_2(): pass\n")
    assert project.run(*run_apart(project), verb="merge", code=1).faults == ["session"]


def test_merge_applies_the_coverage_floor_to_all_parts(project, tmp_path):
    covered(project)
    elsewhere = {1: shutil.copytree(project.root, tmp_path / "other")}
    parts = run_apart(project, checkouts=elsewhere)
    assert project.run(*parts, verb="merge").faults == []

    outside = project.run(*parts, verb="merge", cwd=project.new_folder(), code=1)
    assert "coverage floor" in outside.text and "controller" in outside.faults

    project.write("tests/lib.py", LIBRARY + UNUSED)
    said = project.run(*run_apart(project), verb="merge", code=1)
    assert said.faults == ["coverage"] and "71.43%, below the required 100%" in said.text


def test_a_pipeline_applies_the_floor_to_all_splits_and_reuses_nothing_past_it(project):
    covered(project, stage={"splits": 2})
    project.write("tests/.gitignore", ".coverage\n__pycache__\n")
    project.commit()
    project.call("pipeline")
    assert project.json("pipeline")["details"]["Unit-1"]["reused"] == 1

    project.write("tests/lib.py", LIBRARY + UNUSED)
    project.commit()
    for _ in range(2):
        assert "below the required 100%" in project.call("pipeline", code=1).text


def test_the_projects_junit_has_each_test_once_as_it_was_judged(project):
    with_plugins(project, options="--junitxml=../own.xml -o junit_family=xunit1 -o junit_logging=out-err")
    project.write(
        "tests/test_a.py",
        """
        import os, sys
        def test_recorded(record_property, record_testsuite_property, record_xml_attribute):
            record_property("score", 0.5)
            record_testsuite_property("driver", "r570")
            record_xml_attribute("owner", "kernels")
            print("to out")
            print("to err", file=sys.stderr)
        def test_flaky():
            if not os.path.exists("../flag"):
                open("../flag", "w")
                assert False
        def test_crash(): os._exit(0)
        def test_waived(): assert False
        """,
    )
    project.write("waives.txt", "test_a.py::test_waived XFAIL (known)\n")
    said = project.run("--parts", 2, "--retries", 1, code=1)
    assert said.faults == []
    assert 'name="score" value="0.5"' in said.junit and 'name="driver" value="r570"' in said.junit

    [suite] = ElementTree.parse(project.root / "own.xml").getroot()
    cases = {case.get("name"): case for case in suite.iter("testcase")}
    marks = {name: [child.tag for child in case if child.tag in ("failure", "skipped")] for name, case in cases.items()}
    assert marks == {"test_recorded": [], "test_flaky": [], "test_crash": ["failure"], "test_waived": ["skipped"]}
    assert suite.get("tests") == "4" and suite.find("properties/property").get("value") == "r570"
    recorded = cases["test_recorded"]
    assert recorded.get("owner") == "kernels"
    assert "to out" in recorded.findtext("system-out") and "to err" not in recorded.findtext("system-out")
    assert "to err" in recorded.findtext("system-err")


@pytest.mark.parametrize("limit, code", [(3, 0), (2, 1)])
def test_the_warning_limit_counts_all_parts_and_an_import_once(project, limit, code):
    with_plugins(project, options=f"--max-warnings={limit}")
    project.write(
        "tests/test_a.py",
        """
        import warnings
        warnings.warn("at import")
        def test_1(): warnings.warn("first")
        def test_2(): warnings.warn("second")
        """,
    )
    assert project.run("--parts", 2, "--no-steal", code=code).faults == ["session"] * code


@pytest.mark.parametrize("folder", [".", "deep/er"])
@pytest.mark.parametrize("passes, code", [(4, 0), (3, 1)])
def test_a_hook_that_wants_so_many_passes_sees_them_all(project, folder, passes, code):
    project.write(
        f"tests/{folder}/conftest.py",
        """
        def pytest_sessionfinish(session):
            if len(session.config.pluginmanager.get_plugin("terminalreporter").stats.get("passed", [])) < 4:
                session.exitstatus = 1
        """,
    )
    project.passing(passes, f"{folder}/test_a.py")
    project.run("--parts", 2, "--no-steal", code=code)


@pytest.mark.parametrize("parts", [1, 2])
def test_a_hook_that_finds_a_leak_in_one_worker_fails_the_run(project, parts):
    project.write(
        "tests/conftest.py",
        """
        import sys
        def pytest_sessionfinish(session):
            if hasattr(sys, "leaked"):
                session.exitstatus = 1
        """,
    )
    project.write("tests/test_a.py", "import sys\ndef test_1(): sys.leaked = True\ndef test_2(): pass\n")
    assert project.run("--parts", parts, code=1).faults == ["session"]


def test_in_one_part_hooks_that_know_of_no_workers_run_once(project):
    project.write(
        "tests/conftest.py",
        """
        import pytest
        seen = []
        def note(text): print(text, file=open("../values", "a"))
        def pytest_configure(): note("configure")
        def pytest_sessionstart(): note("start")
        @pytest.fixture(autouse=True)
        def count(request): seen.append(request.node.name)
        def pytest_sessionfinish(): note(len(seen))
        def pytest_unconfigure(): note("unconfigure")
        """,
    )
    project.passing(2)
    project.run()
    assert (project.root / "values").read_text().split() == ["configure", "start", "2", "unconfigure"]


def test_a_hook_that_stops_the_session_fails_the_run(project):
    project.write("tests/conftest.py", "def pytest_runtest_teardown(item): item.session.shouldfail = 'GPU too hot'\n")
    project.passing(1)
    said = project.run(code=1)
    assert said.faults == ["session-stopped"] and "GPU too hot" in said.text


@pytest.mark.parametrize("plugins", [[], ["xdist"]])
def test_workers_and_their_controller_keep_xdists_contract(project, plugins):
    with_plugins(project, *plugins)
    project.write(
        "tests/conftest.py",
        """
        import json, os
        heard = []
        class Hooks:
            def pytest_configure_node(self, node): node.workerinput["token"] = b"secret"
            def pytest_testnodedown(self, node): heard.append(node.workeroutput["name"])
        def pytest_configure(config):
            if not hasattr(config, "workerinput"):
                os.environ["SET_BY_CONTROLLER"] = "yes"
            if config.pluginmanager.hasplugin("xdist"):
                config.pluginmanager.register(Hooks())
        def pytest_sessionfinish(session):
            if hasattr(session.config, "workerinput"):
                session.config.workeroutput["name"] = os.environ["PYTEST_XDIST_WORKER"]
            else:
                json.dump(sorted(heard), open("../values", "w"))
        """,
    )
    project.write(
        "tests/test_a.py",
        """
        import json, os, pytest
        @pytest.mark.parametrize("n", range(2))
        def test_it(n, pytestconfig, worker_id, testrun_uid, tmp_path_factory):
            assert pytestconfig.workerinput["token"] == b"secret" and os.environ["SET_BY_CONTROLLER"]
            assert os.environ["PYTEST_XDIST_WORKER_COUNT"] == "2"
            seen = [testrun_uid, str(tmp_path_factory.getbasetemp().parent), os.environ["MASTER_PORT"]]
            json.dump(seen, open(f"../{worker_id}", "w"))
        """,
    )
    project.run("--parts", 2, "--no-steal")
    assert json.loads((project.root / "values").read_text()) == ["gw0", "gw1"]
    first, second = (json.loads((project.root / name).read_text()) for name in ("gw0", "gw1"))
    assert first[:2] == second[:2] and first[2] != second[2]


@pytest.mark.parametrize(
    "fixture",
    ['scope="session"', 'scope="module", params=[1, 2]'],
    ids=["at-the-end", "as-its-parameter-changes"],
)
def test_no_retry_or_waiver_excuses_the_teardown_of_a_shared_fixture(project, fixture):
    project.write(
        "tests/test_a.py",
        f"""
        import pytest
        leaked = []
        @pytest.fixture({fixture}, autouse=True)
        def no_leaks():
            yield
            assert not leaked or not leaked.pop(), "memory leaked"
        def test_1(request): leaked.append("2" not in request.node.name)
        def test_2(): pass
        """,
    )
    project.write("waives.txt", "test_a.py UNSTABLE (known)\n")
    said = project.run("--retries", 1, code=1)
    assert said.faults == ["teardown"] and "no_leaks failed in teardown: AssertionError: memory leaked" in said.text


def test_output_goes_to_a_file_and_a_wrapper_may_close_every_descriptor(project):
    launcher = project.write("launch.py", "import subprocess, sys\nsys.exit(subprocess.call(sys.argv[1:]))\n")
    project.configure(suite={"wrapper": [sys.executable, str(launcher)]})
    project.write(
        "tests/test_a.py",
        """
        import os
        def test_1():
            os.set_blocking(1, False)
            assert os.write(1, b"x" * 4_000_000) == 4_000_000
            os.fsync(1)
        def test_2():
            os.system("echo emptied > /dev/stderr")
            print("and goes on")
            assert False
        """,
    )
    said = project.run(code=1)
    assert list(said.outcomes.values()) == ["passed", "failed"] and "emptied\nand goes on" in said.junit


def test_the_compile_cache_lies_outside_the_parts_temporary_folder(project):
    project.env.pop("TORCHINDUCTOR_CACHE_DIR", None)
    project.env.update(TMPDIR=str(project.new_folder()), LOGNAME="ada")
    expected = f"{project.env['TMPDIR']}/torchinductor_ada"
    project.write(
        "tests/test_a.py", f"import os\ndef test_1(): assert os.environ['TORCHINDUCTOR_CACHE_DIR'] == {expected!r}"
    )
    assert project.run().outcomes == {"test_a.py::test_1": "passed"}


def test_the_json_of_pytest_benchmark_has_the_benchmarks_of_all_parts(project):
    options = "-W error --benchmark-json=../values --benchmark-max-time=0.01"
    with_plugins(project, "pytest_benchmark.plugin", options=options)
    project.write("tests/test_a.py", "".join(f"def test_{n}(benchmark): benchmark(len, '')\n" for n in range(2)))
    project.passing(1, "test_b.py")
    project.run("--parts", 3, "--no-steal")
    measured = json.loads((project.root / "values").read_text())["benchmarks"]
    assert sorted(one["name"] for one in measured) == ["test_0", "test_1"]
