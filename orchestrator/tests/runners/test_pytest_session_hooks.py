"""A conftest that was written for one process judges all results, and destroys nothing on a share of them."""

import json

import pytest

COUNTS_IN_A_VARIABLE = """
    import pytest
    slow = 0
    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(call):
        global slow
        slow += call.when == "call"
        yield
    def pytest_sessionfinish(session):
        if slow > 3:
            session.exitstatus = 1
"""
COUNTS_ON_THE_SESSION = """
    def pytest_sessionstart(session): session.seen = []
    def pytest_runtest_call(item): item.session.seen.append(item.name)
    def pytest_sessionfinish(session):
        if len(session.seen) > 3:
            session.exitstatus = 1
"""
COUNTS_REPORTS = """
    seen = []
    def pytest_runtest_logreport(report):
        if report.when == "call":
            seen.append(report.nodeid)
    def pytest_sessionfinish(session):
        if len(seen) > 3:
            session.exitstatus = 1
"""
COUNTS_ITEMS = """
    def pytest_sessionfinish(session):
        if len(session.items) != 3:
            session.exitstatus = 1
"""
PRUNES_GOLDEN_FILES = """
    import pathlib, pytest
    used = set()
    @pytest.fixture(autouse=True)
    def golden(request): used.add(request.node.name)
    def pytest_sessionfinish():
        for file in pathlib.Path("golden").iterdir():
            if file.name not in used:
                file.unlink()
"""


@pytest.mark.parametrize("conftest", [COUNTS_IN_A_VARIABLE, COUNTS_ON_THE_SESSION, COUNTS_REPORTS, COUNTS_ITEMS])
@pytest.mark.parametrize("tests, code", [(3, 0), (4, 1)])
def test_a_limit_applies_to_the_count_of_all_parts(project, conftest, tests, code):
    project.write("tests/conftest.py", conftest)
    project.passing(tests)
    project.run("--parts", 3, "--no-steal", code=code)


@pytest.mark.parametrize("limit, code", [(5, 0), (4, 1)])
def test_a_maximum_is_not_added_up(project, limit, code):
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


def test_a_file_of_results_has_those_of_all_parts(project):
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
    for _ in range(2):
        project.run("--parts", 3, "--no-steal")
        assert sorted(json.loads((project.root / "values").read_text())) == ["test_00", "test_01", "test_02"]


@pytest.mark.parametrize("is_in_git", [True, False])
def test_golden_files_are_pruned_only_by_a_process_that_ran_all_tests(project, is_in_git):
    project.write("tests/conftest.py", PRUNES_GOLDEN_FILES)
    project.passing(2)
    files = [project.write(f"tests/golden/test_0{number}", "") for number in range(2)]
    if is_in_git:
        project.commit()
    assert project.run("--parts", 2, "--no-steal").faults == []
    assert all(file.exists() for file in files)

    project.passing(1)
    project.write("tests/test_b.py", "def test_other(): pass\n")
    said = project.run("--parts", 2, "--no-steal", code=1)
    assert "would delete tests/golden/test_01" in said.text and all(file.exists() for file in files)
    project.run("--parts", 1)
    assert [file.exists() for file in files] == [True, False]


@pytest.mark.parametrize("has_session_end", [True, False])
def test_a_failure_that_a_fixture_counts_itself_fails_the_run(project, has_session_end):
    project.write("tests/conftest.py", "def pytest_sessionfinish(): pass\n" * has_session_end)
    project.write("tests/test_a.py", "def test_1(request): request.session.testsfailed += 1\ndef test_2(): pass\n")
    assert project.run("--parts", 2, code=1).faults


@pytest.mark.parametrize("parts", [1, 2])
def test_a_check_that_only_the_main_process_makes_sees_what_the_tests_left(project, parts):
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
