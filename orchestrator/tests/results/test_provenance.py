"""A result records the commit and the uncommitted edits that it ran on, and `merge` does not mix different ones."""

import os
import subprocess

import pytest


def test_an_earlier_journal_does_not_survive_a_rerun_that_fails_in_its_setup(project):
    [test] = project.passing(1)
    project.configure(suite={"setup": [["test", "!", "-e", "flag"]]})
    plan = project.save_plan()
    folder = project.run_part(plan, 0)

    project.write("flag", "")
    project.call("--plan", plan, "--part", 0, "--out", folder, code=1)

    assert project.merge(plan, folder, code=1).outcomes == {test: "not_run"}


def test_a_part_whose_commit_is_unknown_does_not_merge_with_the_others(project):
    project.passing(2)
    project.commit()
    plan = project.save_plan("--parts", 2)
    with_commit = project.run_part(plan, 0)
    (project.root / ".git").rename(project.root.parent / "git")
    without_commit = project.run_part(plan, 1)

    assert project.merge(plan, with_commit, without_commit, code=1).faults == ["mixed-commits"]


def test_merge_refuses_parts_that_an_earlier_commit_left_behind(project):
    project.passing(2)
    project.commit()
    old_plan = project.save_plan("--parts", 2)
    old_parts = [project.run_part(old_plan, part) for part in range(2)]
    project.write("data.txt", "new")
    project.commit()

    # A plan may be run at a later commit.
    new_parts = [project.run_part(old_plan, part) for part in range(2)]
    project.merge(old_plan, *new_parts)

    new_plan = project.save_plan("--parts", 2)
    assert project.merge(new_plan, *old_parts, code=1).faults == ["mixed-commits"]


def test_merge_refuses_parts_that_ran_with_different_uncommitted_edits(project):
    project.passing(2)
    project.write("data.txt", "committed")
    project.commit()
    project.write("data.txt", "one edit")
    plan = project.save_plan("--parts", 2)
    first = project.run_part(plan, 0)

    with_same_edit = project.run_part(plan, 1)
    project.merge(plan, first, with_same_edit)

    project.write("data.txt", "another")
    with_another_edit = project.run_part(plan, 1)
    assert project.merge(plan, first, with_another_edit, code=1).faults == ["mixed-commits"]


def give_checkout_to_another_user(project):
    if os.geteuid() == 0:
        subprocess.run(["chown", "-R", "12345", project.root], check=True)
    else:
        # Only root can change an owner. This variable makes git act as if it had been changed.
        project.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"


def test_the_commit_of_a_checkout_that_another_user_owns_is_known(project):
    project.passing(1)
    project.commit()
    commit = project.run().report["commit"]
    assert commit

    # git refuses such a checkout by default, which root often meets in a container.
    give_checkout_to_another_user(project)

    assert project.run().report["commit"] == commit
    project.call("pipeline", "--base", "main", "--dry-run")


@pytest.mark.parametrize("flag", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_was_told_to_ignore_still_makes_a_run_dirty(project, flag):
    project.passing(1)
    project.write("data.txt", "committed")
    project.commit()
    project.git("update-index", flag, "data.txt")
    assert not project.run().report["dirty"]

    project.write("data.txt", "edited")
    assert project.run().report["dirty"]


def test_an_edit_in_a_submodule_makes_a_run_dirty_whatever_the_submodules_settings(project):
    project.passing(1)
    project.write("kernels/data.txt", "committed")
    project.git("-C", "kernels", "init")
    project.git("-C", "kernels", "add", ".")
    project.git("-C", "kernels", "commit", "-m", "first")
    project.write(".gitmodules", '[submodule "kernels"]\npath = kernels\nurl = ./kernels\nignore = dirty\n')
    project.commit()
    assert not project.run().report["dirty"]

    project.write("kernels/data.txt", "edited")
    assert project.run().report["dirty"]
