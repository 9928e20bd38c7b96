"""Plants seeded faults among tests that flake, and counts how many of them `triage` labels rightly."""

from __future__ import annotations

import json
import os
import random
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import Bench, Failed, Row, output_of, pytest_project, write

REPOSITORIES = 20
FAULTS_IN_EACH = 5
SOUND_TESTS_IN_EACH = 10
MIN_RIGHT = 95
EXCUSES = ("flaky", "broken_on_base")

# Each execution of a test draws a seeded number. The count of executions is kept outside both checkouts.
CHANCE = """
import os, random
def flakes(name):
    with open(os.path.join(os.environ["PLANTED_COUNTS"], name), "a") as executions:
        executions.write("x")
        return random.Random(f"{os.environ['PLANTED_SEED']} {name} {executions.tell()}").random() < 0.1
"""
SOUND = "return 1"
WAYS_TO_BREAK = {
    "value": "return 2",
    "exception": "return {}['weights']",
    "crash": "os.abort()",
}
# In the first form a flake is the very failure that a wrong value gives, and in the second it hides any fault.
TEST_BODIES = [
    "    result = 2 if flakes('{name}') else product.{name}()\n    assert result == 1\n",
    "    assert not flakes('{name}')\n    assert product.{name}() == 1\n",
]


@dataclass
class PlantedTest:
    name: str
    label: str
    # The bodies of the function that the test calls.
    on_base: str = SOUND
    here: str = SOUND
    polluter: PlantedTest | None = None


def plant_fault(name: str, chance: random.Random) -> PlantedTest:
    way, other_way = chance.sample(list(WAYS_TO_BREAK.values()), 2)
    kind = chance.choices(["new", "other way", "old", "polluted"], weights=[4, 2, 3, 2])[0]
    if kind == "new":
        return PlantedTest(name, "new", here=way)
    if kind == "other way":
        return PlantedTest(name, "new", on_base=other_way, here=way)
    if kind == "old":
        return PlantedTest(name, "broken_on_base", on_base=way, here=way)
    reads_state = f"return STATE.get('{name}', 1)"
    polluter = PlantedTest(f"before_{name}", "flaky", here=f"STATE['{name}'] = 2; return 1")
    return PlantedTest(name, "needs_earlier_tests", reads_state, reads_state, polluter)


def plant_tests(chance: random.Random) -> list[PlantedTest]:
    tests = [plant_fault(f"fault{number}", chance) for number in range(FAULTS_IN_EACH)]
    tests += [PlantedTest(f"sound{number}", "flaky") for number in range(SOUND_TESTS_IN_EACH)]
    chance.shuffle(tests)
    # A crash ends the process, and would take the pollution with it.
    tests.sort(key=lambda test: "abort" not in test.here)
    first_after_crashes = sum("abort" in test.here for test in tests)
    for test in [test for test in tests if test.polluter]:
        assert test.polluter
        tests.insert(chance.randint(first_after_crashes, tests.index(test)), test.polluter)
    return tests


def test_file(tests: list[PlantedTest], chance: random.Random) -> str:
    text = "import product\nfrom chance import flakes\n"
    for test in tests:
        # A polluter that flaked before it polluted would make its victim a flake too.
        pollutes_first = f"    product.{test.name}()\n" if test.name.startswith("before_") else ""
        text += f"def test_{test.name}():\n{pollutes_first}" + chance.choice(TEST_BODIES).format(name=test.name)
    return text


def commit_product(root: Path, bodies: dict[str, str]) -> None:
    functions = "".join(f"def {name}():\n    {body}\n" for name, body in bodies.items())
    write(root / "product.py", "import os\nSTATE = {}\n" + functions)
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for command in ["init", "-q"], ["add", "."], ["commit", "-q", "--allow-empty", "-m", "a change"]:
        output_of(root, git + command)


def triage_repository(bench: Bench, seed: int) -> tuple[list[PlantedTest], dict[str, Any]]:
    chance = random.Random(seed)
    tests = plant_tests(chance)
    files = {"test_all.py": test_file(tests, chance), "chance.py": CHANCE, ".gitignore": "__pycache__\n"}
    root = pytest_project(bench.scratch / f"repository{seed}", files)
    commit_product(root, {test.name: test.on_base for test in tests})
    commit_product(root, {test.name: test.here for test in tests})
    counts = bench.scratch / f"counts{seed}"
    counts.mkdir()
    env = os.environ | {
        "PLANTED_SEED": str(seed),
        "PLANTED_COUNTS": str(counts),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }

    output_of(root, bench.command(), codes=[1], env=env)
    command = [str(bench.binary), "triage", str(bench.out), "--base", "HEAD~", "--json"]
    done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True)
    if done.returncode:
        raise Failed(done.stderr[-3000:])
    return tests, json.loads(done.stdout)


def is_right(test: PlantedTest, row: dict[str, Any]) -> bool:
    culprits = [f"test_all.py::test_{test.polluter.name}"] if test.polluter else []
    return bool(row["label"] == test.label and row["culprits"] == culprits)


def triage(bench: Bench) -> Row:
    counts: Counter[str] = Counter()
    for seed in range(REPOSITORIES):
        tests, result = triage_repository(bench, seed)
        rows = {row["id"].partition("::test_")[2]: row for row in result["tests"]}
        counts["runs"] += result["runs"]
        for test in tests:
            kind = "flakes" if test.label == "flaky" else "faults"
            row = rows.get(test.name)
            if row is None:
                if kind == "faults":
                    raise Failed(f"{test.name} of seed {seed} was not red")
                continue
            counts[kind] += 1
            counts[f"right {kind}"] += is_right(test, row)
            counts[f"trials of {kind}"] += sum(row["here"].values()) + sum(row["base"].values())
            counts["excused"] += test.label not in EXCUSES and row["label"] in EXCUSES
            if not is_right(test, row):
                print(
                    f"seed {seed}: {test.name} is {test.label}, not {row['label']}: {row['evidence']}", file=sys.stderr
                )
    return Row(
        work=f"{counts['faults']} planted faults, among tests that flake one time in ten",
        target=f"{MIN_RIGHT} right, none wrongly excused",
        result=f"{counts['right faults']} right, {counts['excused']} wrongly excused; "
        f"{counts['right flakes']} of {counts['flakes']} red flakes right",
        comparison=f"{counts['runs']} runs of tests in all; without bisections, {counts['trials of faults']} trials "
        f"of the faults and {counts['trials of flakes']} of the flakes",
        holds=counts["right faults"] >= MIN_RIGHT and counts["excused"] == 0,
    )
