"""The gate in a run. The metrics are read from files, so no test depends on the machine's speed."""

import json

import pytest

BENCHMARK = """
    import json, pathlib
    def test_plain(): pass
    def test_step(record_metric):
        values = json.loads(pathlib.Path("../values").read_text())
        pathlib.Path("../values").write_text(json.dumps(values[1:] + values[:1]))
        for _ in range(9):
            record_metric("step", values[0], unit="ms", case="batch 8")
"""
STEP = "test_a.py::test_step"
GPUS = ("--simulate-gpus", "B200:1")


def run(project, values, *args, **how):
    project.write("values", json.dumps(values))
    return project.run(*args, **how)


@pytest.fixture
def gated(project):
    project.write("tests/test_a.py", BENCHMARK)
    project.configure(perf={"samples": 3, "max_samples": 4})
    first = run(project, [10, 10.1, 9.9])
    assert first.faults == ["no-baseline"] and "no baseline" in first.stdout
    assert len({seen["pid"] for seen in project.trace() if seen["id"] == STEP}) == 3
    assert ", run 3)" in first.stderr
    assert not (project.root / "ci").exists(), "nothing drifts in by itself"
    project.call("perf", "accept", "latest")
    return project


def test_a_regression_is_red_and_is_not_retried(gated):
    said = run(gated, [13, 13.1, 12.9], "--retries", 2, code=1)
    assert said.outcomes == {"test_a.py::test_plain": "passed", STEP: "failed"} and said.rows[STEP]["attempts"] == 3
    assert "REGRESSION DETECTED: batch 8 step" in said.stdout and "+30.0%" in said.junit and "--profiler" in said.stdout
    [baseline] = (gated.root / "ci/baselines").iterdir()
    assert json.loads(baseline.read_text())["cases"][f"{STEP} / batch 8"]["step"]["samples"] == [10, 10.1, 9.9]
    [same] = gated.json("perf", "compare", baseline, said.folder, code=1)["comparisons"]
    assert same == said.report["benchmarks"][0]["comparisons"][0]
    gated.configure(perf={"samples": 2, "soft": True})
    assert "REGRESSION DETECTED" in run(gated, [13, 13.1]).stdout


def test_noise_takes_more_samples_and_a_lost_metric_is_red(gated):
    noisy = run(gated, [25, 4])
    assert noisy.faults == ["inconclusive"] and noisy.rows[STEP]["attempts"] == 4
    gated.write("tests/test_a.py", "def test_step(): pass\n")
    assert "was not reported" in gated.run(code=1).rows[STEP]["reason"]


def test_a_noisy_test_gets_one_warning_for_all_its_metrics(project):
    project.write("tests/test_a.py", BENCHMARK.replace('"step", values', 'f"step{_}", values'))
    project.configure(perf={"samples": 2, "max_samples": 2})
    project.call("perf", "accept", run(project, [10, 11]).folder)
    noisy = run(project, [25, 4])
    assert noisy.faults == ["inconclusive"] and "and 8 more of this test" in noisy.stdout


def test_a_degraded_run_never_writes_under_a_gpus_name(project):
    project.write("tests/test_a.py", BENCHMARK)
    project.configure(stage={"gpu": "B200"}, perf={"samples": 1})
    project.call("perf", "accept", run(project, [1], *GPUS).folder)
    assert [file.name.startswith("cpu-") for file in (project.root / "ci/baselines").iterdir()] == [True]


def test_a_declared_benchmark_must_report_something_readable(project):
    project.write(
        "tests/test_a.py",
        """
        import os, pathlib
        def test_silent(): pass
        def test_garbled(): pathlib.Path(os.environ["CI_RUN_ARTIFACTS"], "metrics.json").write_text("{")
        """,
    )
    project.configure(perf={"tests": ["*"]})
    reasons = [row["reason"] for row in project.run(code=1).rows.values()]
    assert "reported no metric" in reasons[0] and "metrics.json:1" in reasons[1]


def test_pytest_benchmark_is_read_where_it_is_declared(project):
    project.load_plugins()
    project.write("tests/test_a.py", "def test_sum(benchmark): benchmark.pedantic(sum, ([1, 2],), rounds=3)\n")
    assert project.run("--", f"--benchmark-json={project.root}/own.json").report["benchmarks"] == []
    assert "decides alone" in project.call("perf", "compare", "own.json", "own.json").stdout
    project.configure(perf={"tests": ["*"], "samples": 2})
    [comparison] = project.run().report["benchmarks"][0]["comparisons"]
    assert (comparison["case"], len(comparison["new"]["samples"])) == ("test_a.py::test_sum", 2)
