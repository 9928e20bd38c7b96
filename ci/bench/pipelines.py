"""What planning and merging a large pipeline costs. No test runs: the benchmark writes the journals."""

from __future__ import annotations

import json
import random
from functools import partial
from pathlib import Path

from measure import Bench, Cost, Failed, Row, peak_mib, timed, write

TESTS_OF_A_STAGE = 500
# Of each stage. They have no recorded time, and so are estimated from all the others.
NEW_TESTS = 5


def project_of(root: Path, stages: int) -> Path:
    """Scripts, since collecting one costs only a look at its file."""
    dice, durations = random.Random(0), {}
    for stage in range(stages):
        tests = [f"area_{stage}/test_{number}.py" for number in range(TESTS_OF_A_STAGE)]
        first = write(root / tests[0], "print('passed')\n")
        for test in tests[1:]:
            (root / test).hardlink_to(first)
        durations.update({test: round(dice.lognormvariate(0, 1.5), 3) for test in tests[NEW_TESTS:]})
        head = f"version: 0.0.1\nl{stage}:\n- condition: {{terms: {{stage: pre_merge}}}}\n  tests:\n"
        write(root / f"test-db/l{stage}.yml", head + "".join(f"  - {test}\n" for test in tests))
    write(root / "ci/durations.json", json.dumps(durations))
    lines = "".join(f"  S{stage}: {{context: l{stage}}}\n" for stage in range(stages))
    write(root / "ci-run.yml", "version: 1\nsuites: {all: {runner: script}}\nstages:\n" + lines)
    return root


def write_results(root: Path) -> None:
    """Each journal starts as the one that was laid out with its plan."""
    for file in root.glob("plans/*/plan.json"):
        [part] = json.loads(file.read_text())["parts"]
        begin = (file.parent / "part0/journal.jsonl").read_text().splitlines()[0]
        events: list[dict[str, object]] = []
        for test in part["tests"]:
            events.append({"event": "start", "test": test})
            events.append({"event": "end", "test": test, "ending": "passed", "duration_s": 1.0})
        events.append({"event": "finish", "stopped": None})
        lines = [begin, *(json.dumps({"at": at, **event}) for at, event in enumerate(events))]
        write(root / "results" / file.parent.name / "part0/journal.jsonl", "\n".join(lines) + "\n")


def measure(bench: Bench, stages: int) -> tuple[Cost, Cost, float]:
    """Planning, merging, and the higher of their peaks."""
    root = project_of(bench.scratch / str(stages), stages)
    plan = [str(bench.binary), "pipeline", "--emit", "github", "--out", "plans"]
    merge = [str(bench.binary), "merge", "--plan", "plans/pipeline.json", "results", "--out", "merged"]
    planning, peak = bench.best_in_turns({"plan": partial(timed, root, plan)})["plan"], peak_mib(root, plan)
    write_results(root)
    merging = bench.best_in_turns({"merge": partial(timed, root, merge)})["merge"]
    rows = json.loads((root / "merged/pipeline.json").read_text())["details"].values()
    if (passed := sum(row["totals"].get("passed", 0) for row in rows)) != stages * TESTS_OF_A_STAGE:
        raise Failed(f"the merge passed {passed} of {stages * TESTS_OF_A_STAGE} tests")
    return planning, merging, max(peak, peak_mib(root, merge))


def pipeline(bench: Bench) -> Row:
    small, (planning, merging, peak) = measure(bench, 20), measure(bench, 200)
    wall = planning.wall + merging.wall
    return Row(
        "Planning and merging 200 stages with 100,000 results",
        "under 10 s and 500 MiB",
        f"{wall:.2f} s, {peak:.0f} MiB: planning {planning}, merging {merging}",
        f"20 stages: planning {small[0]}, merging {small[1]}",
        wall < 10 and peak < 500,
    )
