"""Session hooks in a project's conftest.py.

A hook that was written for one process judges the results of all parts, and deletes nothing because it saw only some.
A hook that was written for pytest-xdist finds the workers and the controller that it expects.
"""

import pytest
from scratch import read_json

# Each of these conftests fails a session of four tests, and accepts one of three.
COUNTING_CONFTESTS = {
    "in a global variable": """
        import pytest
        calls = 0
        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_makereport(call):
            global calls
            calls += call.when == "call"
            yield
        def pytest_sessionfinish(session):
            if calls > 3:
                session.exitstatus = 1
    """,
    "on the session": """
        def pytest_sessionstart(session): session.seen = []
        def pytest_runtest_call(item): item.session.seen.append(item.name)
        def pytest_sessionfinish(session):
            if len(session.seen) > 3:
                session.exitstatus = 1
    """,
    "from reports": """
        seen = []
        def pytest_runtest_logreport(report):
            if report.when == "call":
                seen.append(report.nodeid)
        def pytest_sessionfinish(session):
            if len(seen) > 3:
                session.exitstatus = 1
    """,
    "from items": """
        def pytest_sessionfinish(session):
            if len(session.items) != 3:
                session.exitstatus = 1
    """,
}


@pytest.mark.parametrize("counted", COUNTING_CONFTESTS)
@pytest.mark.parametrize(("test_count", "code"), [(3, 0), (4, 1)])
def test_a_hooks_limit_applies_to_the_count_of_all_parts(project, counted, test_count, code):
    project.write("tests/conftest.py", COUNTING_CONFTESTS[counted])
    project.passing(test_count)

    project.run("--parts", 3, "--no-steal", code=code)


@pytest.mark.parametrize(("limit", "code"), [(5, 0), (4, 1)])
def test_a_hooks_maximum_is_not_summed_across_parts(project, limit, code):
    # The peak is 5 in one part and 4 in the other.
    project.write(
        "tests/conftest.py",
        f"""
        peak = 0
        def pytest_runtest_call(item):
            global peak
            peak = max(peak, 5 - int(item.name[-1]))
        def pytest_sessionfinish(session):
            if peak > {limit}:
                session.exitstatus = 1
        """,
    )
    project.passing(2)

    project.run("--parts", 2, "--no-steal", code=code)


@pytest.mark.parametrize("folder", [".", "deep/er"])
@pytest.mark.parametrize(("test_count", "code"), [(4, 0), (3, 1)])
def test_a_hook_that_requires_a_number_of_passes_sees_those_of_all_parts(project, folder, test_count, code):
    project.write(
        f"tests/{folder}/conftest.py",
        """
        def pytest_sessionfinish(session):
            if len(session.config.pluginmanager.get_plugin("terminalreporter").stats.get("passed", [])) < 4:
                session.exitstatus = 1
        """,
    )
    project.passing(test_count, f"{folder}/test_a.py")

    project.run("--parts", 2, "--no-steal", code=code)


def test_a_file_of_results_that_a_hook_writes_has_those_of_all_parts(project):
    project.write(
        "tests/conftest.py",
        """
        import json, pytest
        scores = {}
        @pytest.fixture(autouse=True)
        def score(request): scores[request.node.name] = 1
        def pytest_sessionfinish():
            with open("../values", "w") as file:
                json.dump(scores, file)
        """,
    )
    project.passing(3)
    project.commit()

    # The first run creates the file, and the second overwrites it.
    for _ in range(2):
        project.run("--parts", 3, "--no-steal")
        assert sorted(read_json(project.root / "values")) == ["test_00", "test_01", "test_02"]


@pytest.mark.parametrize("is_in_git", [True, False])
def test_a_hook_may_delete_unused_golden_files_only_in_a_process_that_ran_all_tests(project, is_in_git):
    project.write(
        "tests/conftest.py",
        """
        import pathlib, pytest
        used = set()
        @pytest.fixture(autouse=True)
        def golden(request): used.add(request.node.name)
        def pytest_sessionfinish():
            for file in pathlib.Path("golden").iterdir():
                if file.name not in used:
                    file.unlink()
        """,
    )
    project.passing(2)
    first_file = project.write("tests/golden/test_00", "")
    second_file = project.write("tests/golden/test_01", "")
    if is_in_git:
        project.commit()

    # Each part uses one of the files.
    assert project.run("--parts", 2, "--no-steal").faults == []
    assert first_file.exists()
    assert second_file.exists()

    # No test uses the second file any more, but a run in two parts only reports that.
    project.passing(1)
    project.write("tests/test_b.py", "def test_other(): pass\n")
    assert "would delete tests/golden/test_01" in project.run("--parts", 2, "--no-steal", code=1).text
    assert first_file.exists()
    assert second_file.exists()

    project.run("--parts", 1)
    assert first_file.exists()
    assert not second_file.exists()


@pytest.mark.parametrize("conftest", ["def pytest_sessionfinish(): pass\n", ""], ids=["with-a-hook", "without"])
def test_a_failure_that_a_test_adds_to_the_sessions_count_fails_the_run(project, conftest):
    project.write("tests/conftest.py", conftest)
    project.write("tests/test_a.py", "def test_1(request): request.session.testsfailed += 1\ndef test_2(): pass\n")

    assert project.run("--parts", 2, code=1).faults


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


@pytest.mark.parametrize("parts", [1, 2])
def test_a_check_that_only_the_main_process_makes_sees_what_the_workers_recorded(project, parts):
    project.write("tests/helpers.py", "def is_main(config): return not hasattr(config, 'workerinput')\n")
    project.write(
        "tests/conftest.py",
        """
        import helpers
        leaks = []
        def pytest_runtest_teardown(item):
            if item.name == "test_01":
                leaks.append(item.name)
        def pytest_sessionfinish(session):
            if helpers.is_main(session.config) and leaks:
                session.exitstatus = 1
        """,
    )

    project.passing(1)
    project.run("--parts", parts)

    project.passing(2)
    assert project.run("--parts", parts, code=1).faults == ["session"]


def test_with_one_part_hooks_that_do_not_know_of_workers_run_once(project):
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

    assert project.read("values").split() == ["configure", "start", "2", "unconfigure"]


def test_a_hook_that_stops_the_session_fails_the_run(project):
    project.write("tests/conftest.py", "def pytest_runtest_teardown(item): item.session.shouldfail = 'GPU too hot'\n")
    project.passing(1)

    run = project.run(code=1)

    assert run.faults == ["session-stopped"]
    assert "GPU too hot" in run.text


@pytest.mark.parametrize("options", ["", "-p xdist"], ids=["without-xdist", "with-xdist"])
def test_workers_and_their_controller_offer_the_hooks_and_fixtures_of_xdist(project, options):
    project.write_addopts(options)
    project.write(
        "tests/conftest.py",
        """
        import json, os
        finished_workers = []
        class Hooks:
            def pytest_configure_node(self, node): node.workerinput["token"] = b"secret"
            def pytest_testnodedown(self, node): finished_workers.append(node.workeroutput["name"])
        def pytest_configure(config):
            if not hasattr(config, "workerinput"):
                os.environ["SET_BY_CONTROLLER"] = "yes"
            if config.pluginmanager.hasplugin("xdist"):
                config.pluginmanager.register(Hooks())
        def pytest_sessionfinish(session):
            if hasattr(session.config, "workerinput"):
                session.config.workeroutput["name"] = os.environ["PYTEST_XDIST_WORKER"]
            else:
                json.dump(sorted(finished_workers), open("../values", "w"))
        """,
    )
    project.write(
        "tests/test_a.py",
        """
        import json, os, pytest
        @pytest.mark.parametrize("n", range(2))
        def test_it(n, pytestconfig, worker_id, testrun_uid, tmp_path_factory):
            assert pytestconfig.workerinput["token"] == b"secret"
            assert os.environ["SET_BY_CONTROLLER"]
            assert os.environ["PYTEST_XDIST_WORKER_COUNT"] == "2"
            seen = {
                "run_id": testrun_uid,
                "shared_folder": str(tmp_path_factory.getbasetemp().parent),
                "port": os.environ["MASTER_PORT"],
            }
            json.dump(seen, open(f"../{worker_id}", "w"))
        """,
    )

    project.run("--parts", 2, "--no-steal")

    assert read_json(project.root / "values") == ["gw0", "gw1"]
    first = read_json(project.root / "gw0")
    second = read_json(project.root / "gw1")
    assert first["run_id"] == second["run_id"]
    assert first["shared_folder"] == second["shared_folder"]
    assert first["port"] != second["port"]
