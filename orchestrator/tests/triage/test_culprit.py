"""`ci-run triage --culprit`, which finds the commit that broke a test."""

import re

from triaging import commit, diagnoses

CHECKS_M = "import m\ndef test_it(): assert m.OK\n"


def commit_notes(project, count):
    for _ in range(count):
        project.write("notes.md", project.git("rev-parse", "HEAD"))
        commit(project)


def test_only_commits_that_touch_what_the_test_used_are_tried(project):
    base = commit(project, test_a=CHECKS_M, m="OK = True\n")
    touching = []
    for number in range(3):
        commit_notes(project, 3)
        touching.append(commit(project, m=f"OK = {number} < 1\n"))
    commit_notes(project, 3)

    output = project.call("triage", project.run(code=1).folder, "--base", base, "--culprit")

    assert f"commit: {touching[1][:10]} broke it" in output.stdout
    checked_out = set(re.findall(r"checking out (\w+)", output.stderr))
    assert checked_out <= {id[:10] for id in [base, *touching]}


def test_a_commit_to_the_source_of_a_build_is_found(project):
    project.configure(suite={"setup": [["cp", "source", "values"]]})
    project.write("source", "good")
    base = commit(project, test_a="import m\ndef test_it(): assert open('../values').read() == 'good'\n", m="")
    project.write("source", "bad")
    culprit = commit(project)
    commit(project, m="# touched")

    assert diagnoses(project, base, "--culprit")["test_it"]["commit"] == culprit


def test_the_commit_is_found_inside_a_merged_branch(project):
    base = commit(project, test_a=CHECKS_M, m="OK = True\n")
    project.git("checkout", "-b", "feature")
    culprit = commit(project, m="OK = False\n")
    commit(project, m="OK = False  # still\n")
    project.git("checkout", "main")
    commit_notes(project, 1)
    project.git("merge", "--no-edit", "feature")

    assert diagnoses(project, base, "--culprit")["test_it"]["commit"] == culprit


def test_a_test_that_is_broken_on_the_base_is_followed_further_back(project):
    commit(project, test_a=CHECKS_M, m="OK = True\n")
    culprit = commit(project, m="OK = False\n")
    commit_notes(project, 3)

    row = diagnoses(project, "HEAD", "--culprit")["test_it"]

    assert (row["label"], row["commit"]) == ("broken_on_base", culprit)


def test_no_commit_is_blamed_for_an_uncommitted_edit(project):
    base = commit(project, test_a=CHECKS_M, m="OK = True\n")
    commit(project, m="OK = 1\n")
    project.write("tests/m.py", "OK = False\n")

    row = diagnoses(project, base, "--culprit")["test_it"]

    assert row["commit"] is None
    assert "uncommitted" in row["commit_evidence"]


def test_a_commit_that_only_renames_a_broken_test_is_not_said_to_have_broken_it(project):
    base = commit(project, test_a=CHECKS_M, m="OK = True\n")
    commit(project, m="OK = False\n")
    project.git("mv", "tests/test_a.py", "tests/test_b.py")
    commit(project)

    assert "first runs it under this id" in diagnoses(project, base, "--culprit")["test_it"]["commit_evidence"]
