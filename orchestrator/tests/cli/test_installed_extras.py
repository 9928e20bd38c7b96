"""What comes with an installed ci-run: shell completions, man pages and pre-commit hooks.

ci/installs tests the ways to install it.
"""

import re
import shlex
import subprocess

import pytest
import yaml
from scratch import REPOSITORY

# Bash code that calls the completion function for `ci-run ARGUMENTS`, as the Tab key would, and prints its offers.
PRESS_TAB = r"""
    COMP_WORDS=(ci-run "$@")
    COMP_CWORD=$#
    [[ $(complete -p ci-run) =~ -F\ ([^ ]+) ]]
    "${BASH_REMATCH[1]}" ci-run "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    echo "${COMPREPLY[@]}"
"""


def verbs_in_help(project):
    after_heading = project.call("--help").stdout.split("Commands:")[1]
    section = after_heading.split("\n\n")[0]
    return set(re.findall(r"^  (\w+)", section, re.M)) - {"help"}


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("pi", "pipeline"),
        ("--stag", "--stage"),
        ("check --stat", "--static"),
        ("perf load --conc", "--concurrency"),
        ("schema li", "lists"),
    ],
)
def test_bash_completes_verbs_flags_and_values(project, typed, offered):
    completions = project.call("completions", "bash").stdout
    script = project.write("tab.bash", completions + PRESS_TAB)

    offers = subprocess.check_output(["bash", script, *typed.split()], text=True)

    assert offers.split() == [offered]


@pytest.mark.parametrize("shell", ["zsh", "Fish", "elvish", "powershell"])
def test_completions_for_other_shells_name_every_verb_and_need_no_project(project, shell):
    completions = project.call("completions", shell, cwd="/").stdout

    verbs = verbs_in_help(project)
    assert "check" in verbs
    assert verbs <= set(re.findall(r"\w+", completions))


def test_man_writes_every_page_that_the_main_page_refers_to(project):
    main_page = project.call("man", cwd="/").stdout
    verbs = set(re.findall(r"^ci\\-run\\-(\w+)\(1\)", main_page, re.M))
    assert ".TH ci-run 1" in main_page
    assert verbs == verbs_in_help(project)

    project.call("man", "--out", "new/man1")

    for verb in verbs:
        assert project.exists(f"new/man1/ci-run-{verb}.1")
    assert r"\-\-concurrency" in project.read("new/man1/ci-run-perf-load.1")
    assert "--out ci-run.yml: " in project.call("man", "--out", "ci-run.yml", code=2).stderr


def test_the_pre_commit_hooks_refuse_a_list_that_names_a_deleted_file(project):
    hooks = yaml.safe_load((REPOSITORY / ".pre-commit-hooks.yaml").read_text())
    for hook in hooks:
        assert hook["always_run"]
        assert not hook["pass_filenames"]
    [command] = {hook["entry"] for hook in hooks}
    program, *args = shlex.split(command)
    assert program == "ci-run"

    project.listing(project.passing(1))
    project.call(*args)

    project.remove("tests/test_a.py")
    assert "unknown-test" in project.call(*args, code=1).stdout
