"""Replays a real history, and measures the share of the test time that `--affected` and pytest-testmon select."""

from __future__ import annotations

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from git_projects import LINEAR_OPERATOR, NETWORKX, GitProject, check_out, variables
from measure import Bench, Row, output_of

# pytest's line for a test under `-v`.
TEST_LINE = re.compile(r"^(\S+::.+?) (?:<- \S+ )?(?:PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)", re.MULTILINE)


@dataclass
class Step:
    """One commit's run under ci-run."""

    ran: set[str]
    # The time of each of the commit's tests when it first ran. Later times would add the machine's drift.
    seconds: dict[str, float]


def replay_networkx(bench: Bench) -> Row:
    return replay(bench, NETWORKX, sample_step=5, max_share=0.10)


def replay_torch_library(bench: Bench) -> Row:
    return replay(bench, LINEAR_OPERATOR, sample_step=3, max_share=None)


def replay(bench: Bench, project: GitProject, sample_step: int, max_share: float | None) -> Row:
    """pytest-testmon traces every line, which is slow, so it gets only each `sample_step`th test file."""
    project.python()
    checkout = bench.scratch / "testmon"
    commits = project.clone(checkout)
    all_files = sorted(str(path.relative_to(checkout)) for path in (checkout / project.tests_folder).rglob("test_*.py"))
    sample = all_files[::sample_step]
    with ThreadPoolExecutor() as pool:
        testmon = pool.submit(replay_with_testmon, project, checkout, commits, sample)
        steps = replay_with_ci_run(bench, project)
    ours = [step.ran for step in steps]

    share = selected_share(steps, ours, None)
    target = f"at most {max_share:.0%} of the test time" if max_share else "none"
    return Row(
        work=f"{project.name}: {len(commits)} commits up to {project.last_commit}, {len(steps[-1].seconds):,} tests",
        target=target,
        result=f"{share:.1%}; of {len(sample)} sample files, {selected_share(steps, ours, set(sample)):.1%}",
        comparison=f"pytest-testmon, of those files: {selected_share(steps, testmon.result(), set(sample)):.1%}",
        holds=share <= max_share if max_share else None,
    )


def replay_with_ci_run(bench: Bench, project: GitProject) -> list[Step]:
    checkout = bench.scratch / "ours"
    commits = project.clone(checkout)
    project.write_project_file(checkout)
    seconds: dict[str, float] = {}
    steps = []
    for commit in ["HEAD", *commits]:
        check_out(checkout, commit)
        output_of(checkout, bench.command("--affected"), codes=(0, 1))
        tests = bench.reported_tests()
        ran = {test["id"] for test in tests if test["outcome"] != "reused"}
        seconds = {test["id"]: seconds.get(test["id"], test["duration_s"]) for test in tests}
        steps.append(Step(ran, seconds))
        selected = sum(seconds[test] for test in ran)
        print(f"{commit[:8]}: {selected:.1f} of {sum(seconds.values()):.1f} s", file=sys.stderr)
    return steps[1:]


def replay_with_testmon(project: GitProject, checkout: Path, commits: list[str], files: list[str]) -> list[set[str]]:
    """Returns the tests that ran at each commit."""
    selections = []
    for commit in ["HEAD", *commits]:
        check_out(checkout, commit)
        existing = [file for file in files if (checkout / file).exists()]
        command = [str(project.python()), "-m", "pytest", "--testmon", "-vv", *existing]
        no_test_selected = 5
        output = output_of(checkout, command, codes=(0, 1, 2, no_test_selected), env=variables())
        selections.append(set(TEST_LINE.findall(output)))
    return selections[1:]


def selected_share(steps: list[Step], selections: list[set[str]], files: set[str] | None) -> float:
    """Both tools' selections are weighed with the times that ci-run measured."""
    selected = 0.0
    total = 0.0
    for step, selection in zip(steps, selections):
        for test, seconds in step.seconds.items():
            if files is None or test.partition("::")[0] in files:
                total += seconds
                selected += seconds if test in selection else 0.0
    return selected / total
