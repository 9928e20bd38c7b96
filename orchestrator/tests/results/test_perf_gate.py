"""The gate in a run. The metrics are read from files, so no test depends on the machine's speed."""

import json
import random

import pytest

BENCHMARK = """
    import json, pathlib
    def test_plain(): pass
    def test_step(record_metric):
        values = json.loads(pathlib.Path("../values").read_text())
        pathlib.Path("../values").write_text(json.dumps(values[1:] + values[:1]))
        if values[0] == "skip":
            import pytest; pytest.skip("the device is busy")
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
    both = "def test_sum(benchmark, record_metric): record_metric('sum', benchmark.pedantic(sum, ([1, 2],)))\n"
    project.write("tests/test_a.py", both)
    assert [one["metric"] for one in project.run().report["benchmarks"][0]["comparisons"]] == ["sum", "time"]


def test_a_benchmark_that_was_stopped_between_samples_is_no_pass_to_reuse(gated):
    gated.write("tests/test_z.py", "import os\ndef test_z(): assert not os.path.exists('../flag')\n")
    gated.commit()
    gated.write("flag", "")
    stopped = run(gated, [50], verb="pipeline", code=1)
    stopped.folder /= "Unit-1"
    assert stopped.outcomes[STEP] == "not_run" and "before its last sample" in stopped.rows[STEP]["reason"]
    (gated.root / "flag").unlink()
    assert "REGRESSION DETECTED" in run(gated, [50], verb="pipeline", code=1).text


def test_stages_with_other_settings_keep_their_baselines_apart(project):
    project.write("tests/test_a.py", "import os\ndef test_it(record_metric): record_metric('t', int(os.getenv('T')))")
    stages = {"A": {"env": {"T": 10}}, "B": {"env": {"T": 50}}}
    project.configure(stages=stages, perf={"samples": 1})
    project.run("--stage", "A")
    project.run(verb="pipeline")
    assert "A-1 and B-1 both measured" in project.call("perf", "accept", "latest", code=2).stderr
    project.configure(stages=stages, perf={"samples": 1, "baselines": "base/{gpu}/{stage}.json"})
    project.call("perf", "accept", "latest")
    for stage in stages:
        assert project.run("--stage", stage).report["benchmarks"][0]["comparisons"][0]["verdict"] == "unchanged"


def test_accept_loses_no_baseline_in_silence(gated):
    [baseline] = (gated.root / "ci/baselines").iterdir()
    before = baseline.read_text()
    gated.write("tests/test_a.py", "def test_step(): pass\n")
    gated.call("perf", "accept", gated.run(code=1).folder, code=2)
    assert baseline.read_text() == before
    gated.write("tests/test_a.py", "def test_step(record_metric): record_metric('other', 1)\n")
    assert f"removed step of {STEP} / batch 8" in gated.call("perf", "accept", gated.run(code=1).folder).stdout


@pytest.mark.parametrize("change", ["unit=str(values[0])", 'unit="ms", case=str(values[0])'])
def test_runs_that_report_unlike_things_are_red(project, change):
    project.write("tests/test_a.py", BENCHMARK.replace('unit="ms", case="batch 8"', change))
    assert "not reported in every run" in run(project, [1, 2], code=1).rows[STEP]["reason"]


def test_an_unexpected_pass_is_judged_too(gated):
    gated.write("tests/test_a.py", BENCHMARK + "    import pytest; test_step = pytest.mark.xfail(test_step)\n")
    assert "REGRESSION DETECTED" in run(gated, [50], code=1).rows[STEP]["reason"]


def test_check_reads_the_baselines_and_the_patterns(gated):
    gated.configure(perf={"tests": [STEP, "pref/*"]})
    [baseline] = (gated.root / "ci/baselines").iterdir()
    baseline.write_text("<<<<<<< HEAD\n" + baseline.read_text())
    findings = gated.json("check", code=1)["findings"]
    assert sorted(finding["code"] for finding in findings) == ["bad-syntax", "unmatched-pattern"]


def test_a_sample_that_is_slower_still_does_not_hide_a_regression(gated):
    assert "with outliers capped" in run(gated, [30, 900, 30.1], code=1).rows[STEP]["reason"]


def test_compare_says_when_the_ranks_decided(project):
    for name, samples in {"old": [10, 10.1, 10.2, 10.3, 10.4], "new": [20, 25, 30, 35, 900]}.items():
        cases = {"c": {"time": {"better": "lower", "samples": samples}}}
        project.write(name, json.dumps({"version": 1, "cases": cases}))
    assert "(0.0079 by ranks)" in project.call("perf", "compare", "old", "new", code=1).stdout


def test_a_skip_does_not_drop_the_samples_before_it(gated):
    assert "REGRESSION DETECTED" in run(gated, [30, 30.1, "skip"], code=1).rows[STEP]["reason"]
    harmless = run(gated, [10, "skip"])
    assert harmless.outcomes[STEP] == "skipped" and harmless.report["benchmarks"] == []


def test_baselines_that_the_gate_would_miss_are_found(gated):
    def codes(*flags):
        return [finding["code"] for finding in gated.json("check", *flags, code=1)["findings"]]

    gated.configure(perf={"baselines": "ci/baseline/{gpu}.json"})
    assert "write `ci/baselines/{gpu}.json`" in run(gated, [30], code=2).stderr
    assert codes("--static") == ["near-miss"]
    gated.configure(perf={"baselines": "elsewhere/{gpu}.json"})
    assert codes("--static", "--strict") == ["unmatched-path"]
    gated.configure()
    gated.write("tests/test_a.py", BENCHMARK.replace("test_step", "test_renamed"))
    assert codes() == ["stale-baseline"]


def regressed_share(project, noise, outliers, slowdown):
    """Of 1,000 seeded comparisons of 5 samples with 5. An outlier takes ten times as long."""
    chance = random.Random(1)

    def series(mean):
        samples = [chance.gauss(mean, mean * noise) * (10 if chance.random() < outliers else 1) for _ in range(5)]
        return {"better": "lower", "samples": samples}

    for name, mean in {"old": 1, "new": slowdown}.items():
        cases = {"c": {str(number): series(mean) for number in range(1000)}}
        project.write(name, json.dumps({"version": 1, "cases": cases}))
    comparisons = project.json("perf", "compare", "old", "new", "--soft")["comparisons"]
    return sum(one["verdict"] == "regressed" for one in comparisons) / len(comparisons)


@pytest.mark.parametrize(
    ("noise", "outliers", "most_false", "least_caught"),
    [(0.05, 0, 0.005, 0.99), (0.15, 0, 0.035, 0.4), (0.05, 0.1, 0.01, 0.5)],
)
def test_false_alarms_and_misses_on_simulated_samples(project, noise, outliers, most_false, least_caught):
    false_alarms = regressed_share(project, noise, outliers, slowdown=1)
    caught = regressed_share(project, noise, outliers, slowdown=1.25)
    print(f"noise {noise:.0%}, outliers {outliers:.0%}: {false_alarms:.1%} false alarms, {caught:.1%} caught")
    assert false_alarms <= most_false and caught >= least_caught
