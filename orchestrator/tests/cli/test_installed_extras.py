"""What comes with an installed ci-run: completions, man pages and pre-commit hooks. ci/installs tries the installs."""

import re
import shlex
import subprocess

import pytest
import yaml
from scratch import REPOSITORY


def verbs(project):
    listed = project.call("--help").stdout.split("Commands:")[1].split("\n\n")[0]
    return set(re.findall(r"^  (\w+)", listed, re.M)) - {"help"}


@pytest.mark.parametrize(
    "typed, offered",
    [
        ("pi", "pipeline"),
        ("--stag", "--stage"),
        ("check --stat", "--static"),
        ("perf load --conc", "--concurrency"),
        ("schema li", "lists"),
    ],
)
def test_bash_completes(project, typed, offered):
    press_tab = """
        COMP_WORDS=(ci-run "$@") COMP_CWORD=$#
        [[ $(complete -p ci-run) =~ -F\\ ([^ ]+) ]]
        "${BASH_REMATCH[1]}" ci-run "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    script = project.write("tab.bash", project.call("completions", "bash").stdout + press_tab)
    assert subprocess.check_output(["bash", script, *typed.split()], text=True).split() == [offered]


@pytest.mark.parametrize("shell", ["zsh", "Fish", "elvish", "powershell"])
def test_other_shells_learn_every_verb_with_no_project(project, shell):
    words = set(re.findall(r"\w+", project.call("completions", shell, cwd="/").stdout))
    assert "check" in verbs(project) and verbs(project) <= words


def test_every_page_that_the_man_page_names_is_written(project):
    page = project.call("man", cwd="/").stdout
    named = set(re.findall(r"^ci\\-run\\-(\w+)\(1\)", page, re.M))
    assert ".TH ci-run 1" in page and named == verbs(project)
    project.call("man", "--out", "new/man1")
    folder = project.root / "new/man1"
    assert all((folder / f"ci-run-{verb}.1").exists() for verb in named)
    assert r"\-\-concurrency" in (folder / "ci-run-perf-load.1").read_text()
    assert "--out ci-run.yml: " in project.call("man", "--out", "ci-run.yml", code=2).stderr


def test_the_hooks_refuse_a_list_that_names_a_deleted_file(project):
    hooks = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    assert all(hook["always_run"] and not hook["pass_filenames"] for hook in hooks)
    [(program, *args)] = {tuple(shlex.split(hook["entry"])) for hook in hooks}
    assert program == "ci-run"
    project.listing(project.passing(1))
    project.call(*args)
    (project.root / "tests/test_a.py").unlink()
    assert "unknown-test" in project.call(*args, code=1).stdout
