"""The checkout in which triage tries the base: its `setup`, and code that reaches it from outside."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from triaging import commit, diagnoses, labels

CHECKS_PACKAGE = "import pkg\ndef test_it(): assert pkg.OK\n"


@pytest.fixture
def site_packages(project):
    """A folder on Python's path, outside the project."""
    folder = project.new_folder() / "site-packages"
    folder.mkdir()
    project.env["PYTHONPATH"] = str(folder)
    return folder


def break_package(project):
    """Commits a package under src/ that works, and then breaks it. Returns the first commit."""
    project.write("src/pkg/__init__.py", "OK = True\n")
    base = commit(project, test_a=CHECKS_PACKAGE)
    project.write("src/pkg/__init__.py", "OK = False\n")
    commit(project)
    return base


@pytest.mark.parametrize("install", [os.symlink, shutil.copytree], ids=["editable", "copy"])
def test_a_base_that_imports_the_new_code_says_nothing(project, site_packages, install):
    base = break_package(project)
    install(project.root / "src/pkg", site_packages / "pkg")

    row = diagnoses(project, base)["test_it"]

    assert row["label"] == "unknown"
    assert "pkg/__init__.py" in row["evidence"]
    assert "editable install" in row["evidence"]


def test_a_file_that_does_not_import_is_not_excused_by_an_editable_install(project):
    project.env["PYTHONPATH"] = str(project.root / "src")
    base = break_package(project)
    project.write("src/pkg/__init__.py", "OK =\n")

    assert labels(project, base) == {"test_a.py": "unknown"}


def test_an_install_that_the_suites_own_path_overrides_does_no_harm(project, site_packages):
    project.configure(suite={"pythonpath": ["../src"]})
    base = break_package(project)
    (site_packages / "pkg").symlink_to(project.root / "src/pkg")

    assert labels(project, base) == {"test_it": "new"}


def test_a_setup_that_installs_into_a_shared_environment_is_undone(project, site_packages):
    project.configure(suite={"setup": [["sh", "-c", f'ln -sfn "$PWD/src/pkg" {site_packages}/pkg']]})
    base = break_package(project)

    assert labels(project, base) == {"test_it": "new"}
    assert (site_packages / "pkg").resolve() == (project.root / "src/pkg").resolve()


def test_a_base_whose_setup_fails_says_nothing(project):
    project.configure(suite={"setup": [["test", "-e", "added"]]})
    base = commit(project, test_a="def test_it(): assert False\n")
    project.write("added", "")

    row = diagnoses(project, base)["test_it"]

    assert row["label"] == "unknown"
    assert "test -e added" in row["evidence"]


def test_a_base_that_lacks_an_ignored_file_says_nothing(project):
    base = commit(project, test_a="def test_it(): assert open('../values').read() == 'right'\n")
    project.write("values", "wrong")

    row = diagnoses(project, base)["test_it"]

    assert row["label"] == "unknown"
    assert "lacks values" in row["evidence"]


def test_the_base_borrows_the_users_virtual_environment(project):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
    project.env["PYTHONPATH"] = str(Path(pytest.__file__).parents[1])
    project.write(".git/info/exclude", ".venv/\n")
    project.configure(suite={"python": ".venv/bin/python"})
    base = commit(project, test_a="def test_it(): assert False\n")

    assert labels(project, base) == {"test_it": "broken_on_base"}
    assert project.exists(".venv/bin/python")


def test_the_base_has_its_own_version_of_a_submodule(project):
    library = project.new_folder()

    def commit_library(value):
        (library / "value").write_text(value)
        for args in ["init"], ["add", "."], ["commit", "-m", value]:
            project.git("-C", library, *args)

    commit_library("good")
    commit(project, test_a="def test_it(): assert open('../library/value').read() == 'good'\n")
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library, "library")
    base = commit(project)
    commit_library("bad")
    project.git("-C", "library", "pull")
    head = commit(project)

    row = diagnoses(project, base, "--culprit")["test_it"]

    assert "passes on the base" in row["evidence"]
    assert row["commit"] == head


@pytest.mark.parametrize("install", [os.symlink, shutil.copytree], ids=["editable", "copy"])
@pytest.mark.parametrize("change", ["deleted module", "data file", "syntax error"])
def test_a_change_that_the_base_sees_in_any_other_way_is_not_excused(project, site_packages, install, change):
    project.write(
        "src/pkg/__init__.py", "from pathlib import Path\nOK = Path(__file__).with_name('data').read_text()\n"
    )
    project.write("src/pkg/data", "yes")
    project.write("src/pkg/extra.py", "")
    base = commit(project, test_a=CHECKS_PACKAGE + "def test_extra(): import pkg.extra\n")
    if change == "deleted module":
        project.remove("src/pkg/extra.py")
    elif change == "data file":
        project.write("src/pkg/data", "")
    else:
        project.write("src/pkg/__init__.py", "OK =\n")
    install(project.root / "src/pkg", site_packages / "pkg")

    assert list(labels(project, base).values()) == ["unknown"]


def test_an_editable_install_of_unchanged_code_does_no_harm(project, site_packages):
    project.write("src/pkg/__init__.py", "def load(): raise ValueError('an old bug')\n")
    base = commit(project, test_a="import pkg\ndef test_it(): pkg.load()\n")
    project.write("README.md", "words")
    (site_packages / "pkg").symlink_to(project.root / "src/pkg")

    assert labels(project, base) == {"test_it": "broken_on_base"}


def test_a_change_of_dependencies_is_not_excused_by_a_base_that_has_them_too(project):
    base = commit(project, test_a="def test_it(): assert False\n")
    project.write("requirements.txt", "freezegun==0.3.4\n")

    row = diagnoses(project, base)["test_it"]

    assert row["label"] == "unknown"
    assert "requirements.txt has changed" in row["evidence"]


def test_an_editable_install_that_only_the_base_makes_is_pointed_back(project, site_packages):
    project.configure(suite={"setup": [["sh", "-c", f'echo "$PWD/src" > {site_packages}/pkg.pth']]})
    base = commit(project, test_a="def test_it(): assert False\n")
    project.configure()

    assert labels(project, base) == {"test_it": "broken_on_base"}
    assert (site_packages / "pkg.pth").read_text() == f"{project.root}/src\n"


def test_an_install_into_a_borrowed_environment_is_pointed_back(project):
    """`uv run` installs into `.venv`, although that is no suite's Python."""
    pointer = ".venv/lib/python3.12/site-packages/pkg.pth"
    project.write(".venv/pyvenv.cfg", "")
    project.write(".venv/.gitignore", "*\n")
    project.write(pointer, "")
    project.write(".venv/bin/tool", "")
    install = f'echo "$PWD/src" > {pointer}; echo "#!$PWD/.venv/bin/python" > .venv/bin/tool'
    project.configure(suite={"prepare": [["sh", "-c", f'cd "$(git rev-parse --show-toplevel)"; {install}']]})
    base = commit(project, test_a="def test_it(): assert False\n")

    assert labels(project, base) == {"test_it": "broken_on_base"}
    assert (project.root / pointer).read_text() == f"{project.root}/src\n"
    assert (project.root / ".venv/bin/tool").read_text() == f"#!{project.root}/.venv/bin/python\n"


def test_the_base_does_not_build_into_a_shared_target_folder(project):
    shared_folder = project.new_folder()
    project.env["CARGO_TARGET_DIR"] = str(shared_folder)
    project.configure(suite={"setup": [["sh", "-c", 'mkdir -p "$CARGO_TARGET_DIR"; pwd >> "$CARGO_TARGET_DIR/by"']]})
    base = commit(project, test_a="def test_it(): assert False\n")

    labels(project, base)

    assert set((shared_folder / "by").read_text().split()) == {str(project.root)}


@pytest.mark.parametrize(("family", "is_up_before"), [("AF_INET", True), ("AF_UNIX", True), ("AF_INET", False)])
def test_a_base_that_uses_a_server_from_before_says_nothing(project, family, is_up_before):
    with socket.socket(getattr(socket, family)) as server, tempfile.TemporaryDirectory() as folder:
        server.bind(("127.0.0.1", 0) if family == "AF_INET" else f"{folder}/server")
        server.listen(64)
        address = repr(server.getsockname()) if is_up_before else "own.getsockname()"
        test = f"""
import socket
def test_it():
    own = socket.create_server(("127.0.0.1", 0))
    socket.socket(socket.{family}).connect({address})
    assert False
"""
        base = commit(project, test_a=test)
        project.write("server.py", "")
        commit(project)

        row = diagnoses(project, base)["test_it"]

    assert row["label"] == ("unknown" if is_up_before else "broken_on_base")
    assert ("that ci-run has not started" in row["evidence"]) == is_up_before


def test_a_base_that_hands_work_to_docker_says_nothing(project):
    docker = project.new_folder() / "docker"
    shutil.copy("/bin/false", docker)
    base = commit(project, test_a=f"import subprocess\ndef test_it(): subprocess.run(['{docker}'], check=True)\n")
    project.write("server.py", "")
    commit(project)

    row = diagnoses(project, base)["test_it"]

    assert row["label"] == "unknown"
    assert "hands work to docker" in row["evidence"]
