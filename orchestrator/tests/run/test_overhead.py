"""Work that a run leaves out or overlaps. What that saves is for ci/benchmark to say."""

import gc
import os
import sys
from collections import Counter

import pytest


@pytest.mark.parametrize("import_all", [True, False])
def test_a_file_is_imported_once_by_each_part_or_by_the_collector_and_its_own_part(project, import_all):
    project.configure(suite={"import_all": import_all})
    for n in range(4):
        project.write(
            f"tests/test_{n}.py",
            """
            import os
            with open("../imports", "a") as imports:
                print(os.path.basename(__file__), file=imports)
            def test_it(): pass
            """,
        )
    imports = project.root / "imports"
    folder = project.run("--parts", 2, "--no-steal").folder
    assert Counter(imports.read_text().split()) == {f"test_{n}.py": 2 for n in range(4)}
    imports.unlink()
    own = project.run("--plan", folder / "plan.json", "--part", 1).rows
    own_files = [test.partition("::")[0] for test in own]
    expected = [f"test_{n}.py" for n in range(4)] if import_all else own_files * 2
    assert len(own) == 2 and imports.read_text().split() == expected


def test_a_server_starts_while_the_python_of_a_later_worker_does(project):
    # Each waits for the other, so one after the other would never end.
    meet = "import os, time\nopen({!r}, 'w')\nwhile not os.path.exists({!r}): time.sleep(0.01)\n"
    server, python = str(project.root / "server"), str(project.root / "python")
    command = [sys.executable, "-uc", meet.format(server, python) + "print('up')\ntime.sleep(600)"]
    project.configure(servers={"web": {"command": command, "ready": {"log": "up", "timeout": "60s"}}})
    (test,) = project.passing(1)
    open(python, "w").close()
    earlier = project.run().folder
    for file in server, python:
        os.remove(file)
    project.write("tests/conftest.py", meet.format(python, server))
    assert project.run(earlier, verb="repro").outcomes == {test: "passed"}


@pytest.mark.parametrize("at_import, expected", [("", gc.get_threshold()[0]), ("gc.set_threshold(123)", 123)])
def test_tests_get_the_garbage_collector_that_plain_pytest_gives_them(project, at_import, expected):
    check = f"assert (gc.isenabled(), gc.get_threshold()[0]) == (True, {expected})"
    project.write("tests/test_a.py", f"import gc\n{at_import}\ndef test_it(): {check}\n")
    assert project.run().outcomes == {"test_a.py::test_it": "passed"}
