"""Measures the cost of planning and merging a large pipeline. No test runs: the benchmark writes the journals."""

from __future__ import annotations

import json
import random
from dataclasses import dataclass
from pathlib import Path

from measure import Bench, Cost, Failed, Row, peak_mib, write

TESTS_PER_STAGE = 500
# New tests have no recorded duration, so ci-run has to estimate theirs from all the others.
NEW_TESTS_PER_STAGE = 5


@dataclass
class Measurement:
    planning: Cost
    merging: Cost
    # The higher of the two commands' peaks.
    peak_mib: float


def write_project(root: Path, stage_count: int) -> Path:
    """The tests are scripts, because collecting a script costs only a look at its file."""
    rng = random.Random(0)
    durations = {}
    for stage in range(stage_count):
        tests = [f"area_{stage}/test_{number}.py" for number in range(TESTS_PER_STAGE)]
        write_scripts(root, tests)
        write_list(root, f"l{stage}", tests)
        for test in tests[NEW_TESTS_PER_STAGE:]:
            durations[test] = round(rng.lognormvariate(0, 1.5), 3)
    write(root / "ci/durations.json", json.dumps(durations))
    stages = "".join(f"  S{stage}: {{context: l{stage}}}\n" for stage in range(stage_count))
    write(root / "ci-run.yml", "version: 1\nsuites: {all: {runner: script}}\nstages:\n" + stages)
    return root


def write_scripts(root: Path, tests: list[str]) -> None:
    first = write(root / tests[0], "print('passed')\n")
    for test in tests[1:]:
        (root / test).hardlink_to(first)


def write_list(root: Path, context: str, tests: list[str]) -> None:
    header = f"version: 0.0.1\n{context}:\n- condition: {{terms: {{stage: pre_merge}}}}\n  tests:\n"
    entries = "".join(f"  - {test}\n" for test in tests)
    write(root / f"test-db/{context}.yml", header + entries)


def write_results(root: Path) -> None:
    """Writes a journal for each stage, in which every planned test passes."""
    for plan_file in root.glob("plans/*/plan.json"):
        stage_folder = plan_file.parent
        [part] = json.loads(plan_file.read_text())["parts"]
        events: list[dict[str, object]] = []
        for test in part["tests"]:
            events.append({"event": "start", "test": test})
            events.append({"event": "end", "test": test, "ending": "passed", "duration_s": 1.0})
        events.append({"event": "finish", "stopped": None})

        # The first line is copied from the journal that ci-run wrote beside the plan.
        first_line = (stage_folder / "part0/journal.jsonl").read_text().splitlines()[0]
        lines = [first_line]
        for index, event in enumerate(events):
            lines.append(json.dumps({"at": index, **event}))
        write(root / "results" / stage_folder.name / "part0/journal.jsonl", "\n".join(lines) + "\n")


def require_all_passed(root: Path, test_count: int) -> None:
    stages = json.loads((root / "merged/pipeline.json").read_text())["details"].values()
    passed = sum(stage["totals"].get("passed", 0) for stage in stages)
    if passed != test_count:
        raise Failed(f"the merge passed {passed} of {test_count} tests")


def measure(bench: Bench, stage_count: int) -> Measurement:
    root = write_project(bench.scratch / str(stage_count), stage_count)

    plan_command = [str(bench.binary), "pipeline", "--emit", "github", "--out", "plans"]
    planning = bench.best_cost(root, plan_command)
    planning_peak = peak_mib(root, plan_command)

    write_results(root)
    merge_command = [str(bench.binary), "merge", "--plan", "plans/pipeline.json", "results", "--out", "merged"]
    merging = bench.best_cost(root, merge_command)
    require_all_passed(root, stage_count * TESTS_PER_STAGE)
    merging_peak = peak_mib(root, merge_command)

    return Measurement(planning, merging, max(planning_peak, merging_peak))


def pipeline(bench: Bench) -> Row:
    small = measure(bench, 20)
    large = measure(bench, 200)
    wall = large.planning.wall + large.merging.wall
    return Row(
        work="Planning and merging 200 stages with 100,000 results",
        target="under 10 s and 500 MiB",
        result=f"{wall:.2f} s, {large.peak_mib:.0f} MiB: planning {large.planning}, merging {large.merging}",
        comparison=f"20 stages: planning {small.planning}, merging {small.merging}",
        holds=wall < 10 and large.peak_mib < 500,
    )
