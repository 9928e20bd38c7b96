"""Work that a run avoids, or does in parallel. ci/benchmark measures the time that this saves."""

import sys
from collections import Counter

import pytest
from sample_code import source


@pytest.mark.parametrize("import_all", [True, False])
def test_a_file_is_imported_once_by_each_part_or_else_by_the_collection_and_its_own_part(project, import_all):
    project.configure(suite={"import_all": import_all})
    files = [f"test_{number}.py" for number in range(4)]
    for file in files:
        project.write(
            f"tests/{file}",
            """
            import os
            with open("../imports", "a") as imports:
                print(os.path.basename(__file__), file=imports)
            def test_it(): pass
            """,
        )

    folder = project.run("--parts", 2, "--no-steal").folder
    assert Counter(project.read("imports").split()) == dict.fromkeys(files, 2)

    # A part that runs from a saved plan imports no more than it must.
    project.remove("imports")
    part = project.run("--plan", folder / "plan.json", "--part", 1)
    files_of_part = [test.partition("::")[0] for test in part.rows]
    assert len(files_of_part) == 2
    expected_imports = files if import_all else files_of_part * 2
    assert project.read("imports").split() == expected_imports


def rendezvous(project, creates, waits_for):
    """Python code that creates one file in the project's root, and then waits for another."""
    return source(
        f"""
        import os, time
        open("{project.root / creates}", "w")
        while not os.path.exists("{project.root / waits_for}"):
            time.sleep(0.01)
        """
    )


def test_a_server_starts_in_parallel_with_the_python_of_its_worker(project):
    server_code = rendezvous(project, creates="server", waits_for="worker") + "print('up')\ntime.sleep(600)"
    server = {"command": [sys.executable, "-uc", server_code], "ready": {"log": "up", "timeout": "60s"}}
    project.configure(servers={"web": server})
    [test] = project.passing(1)
    # A first run, in which nothing has to wait, provides a part to repeat.
    project.write("worker", "")
    earlier_folder = project.run().folder
    project.remove("server")
    project.remove("worker")

    # The server and the worker now wait for each other, so starting one after the other would deadlock.
    project.write("tests/conftest.py", rendezvous(project, creates="worker", waits_for="server"))

    assert project.run(earlier_folder, verb="repro").outcomes == {test: "passed"}
