"""The performance gate in a run. Scratch tests read their metrics from a file, so the machine's speed plays no part."""

import json
import random

import pytest
from scratch import read_json, results_in

STEP = "test_a.py::test_step"


def write_benchmark(project, record='record_metric("step", value, unit="ms", case="batch 8")', name="step", mark=""):
    """Writes a plain test and a benchmark. Each run of the benchmark takes the next value from the file `values`."""
    project.write(
        "tests/test_a.py",
        f"""
        import json, pathlib, pytest
        def test_plain(): pass
        {mark}
        def test_{name}(record_metric):
            file = pathlib.Path("../values")
            value, *later_values = json.loads(file.read_text())
            file.write_text(json.dumps([*later_values, value]))
            if value == "skip":
                pytest.skip("the device is busy")
            for index in range(9):
                {record}
        """,
    )


def run_with(project, values, *args, **options):
    """Runs the benchmark of `write_benchmark`, whose samples cycle through these values."""
    project.write("values", json.dumps(values))
    return project.run(*args, **options)


@pytest.fixture
def baseline(project):
    """Writes the benchmark, and accepts a baseline of about 10 ms for it. Returns the baseline's file."""
    write_benchmark(project)
    project.configure(perf={"samples": 3, "max_samples": 4})
    run = run_with(project, [10, 10.1, 9.9])
    assert run.faults == ["no-baseline"]
    assert "no baseline" in run.stdout
    assert len({record["pid"] for record in project.trace() if record["id"] == STEP}) == 3
    assert ", run 3)" in run.stderr
    assert not project.exists("ci"), "only `perf accept` writes a baseline"

    project.call("perf", "accept", "latest")
    [file] = (project.root / "ci/baselines").iterdir()
    return file


def comparisons(run):
    """The comparisons of the metrics of the run's first benchmark."""
    return run.report["benchmarks"][0]["comparisons"]


def finding_codes(project, *flags):
    return [finding["code"] for finding in project.json("check", *flags, code=1)["findings"]]


def test_a_regression_is_red_and_is_not_retried(project, baseline):
    run = run_with(project, [13, 13.1, 12.9], "--retries", 2, code=1)

    assert run.outcomes == {"test_a.py::test_plain": "passed", STEP: "failed"}
    assert run.rows[STEP]["attempts"] == 3
    assert "REGRESSION DETECTED: batch 8 step" in run.stdout
    assert "--profiler" in run.stdout
    assert "+30.0%" in run.junit
    assert read_json(baseline)["cases"][f"{STEP} / batch 8"]["step"]["samples"] == [10, 10.1, 9.9]

    # `perf compare` judges as the run did.
    [comparison] = project.json("perf", "compare", baseline, run.folder, code=1)["comparisons"]
    assert comparison == comparisons(run)[0]

    # A soft gate reports the regression, and stays green.
    project.configure(perf={"samples": 2, "soft": True})
    assert "REGRESSION DETECTED" in run_with(project, [13, 13.1]).stdout


def test_noise_leads_to_more_samples_and_a_metric_that_disappears_is_red(project, baseline):
    noisy = run_with(project, [25, 4])
    assert noisy.faults == ["inconclusive"]
    assert noisy.rows[STEP]["attempts"] == 4

    project.write("tests/test_a.py", "def test_step(): pass\n")
    assert "was not reported" in project.run(code=1).reasons[STEP]


def test_a_noisy_test_gets_one_warning_for_all_its_metrics(project):
    write_benchmark(project, record='record_metric(f"step{index}", value, unit="ms", case="batch 8")')
    project.configure(perf={"samples": 2, "max_samples": 2})
    project.call("perf", "accept", run_with(project, [10, 11]).folder)

    noisy = run_with(project, [25, 4])

    assert noisy.faults == ["inconclusive"]
    assert "and 8 more of this test" in noisy.stdout


def test_a_degraded_run_never_writes_a_baseline_under_a_gpus_name(project):
    write_benchmark(project)
    project.configure(stage={"gpu": "B200"}, perf={"samples": 1})
    run = run_with(project, [1], "--simulate-gpus", "B200:1")

    project.call("perf", "accept", run.folder)

    [file] = (project.root / "ci/baselines").iterdir()
    assert file.name.startswith("cpu-")


def test_a_declared_benchmark_must_report_readable_metrics(project):
    project.write(
        "tests/test_a.py",
        """
        import os, pathlib
        def test_silent(): pass
        def test_garbled(): pathlib.Path(os.environ["CI_RUN_ARTIFACTS"], "metrics.json").write_text("{")
        """,
    )
    project.configure(perf={"tests": ["*"]})

    reasons = project.run(code=1).reasons

    assert "reported no metric" in reasons["test_a.py::test_silent"]
    assert "metrics.json:1" in reasons["test_a.py::test_garbled"]


def test_the_results_of_pytest_benchmark_are_read_only_for_declared_benchmarks(project):
    project.load_plugins()
    project.write("tests/test_a.py", "def test_sum(benchmark): benchmark.pedantic(sum, ([1, 2],), rounds=3)\n")
    assert project.run("--", f"--benchmark-json={project.root}/own.json").report["benchmarks"] == []
    assert "decides alone" in project.call("perf", "compare", "own.json", "own.json").stdout

    project.configure(perf={"tests": ["*"], "samples": 2})
    [comparison] = comparisons(project.run())
    assert comparison["case"] == "test_a.py::test_sum"
    assert len(comparison["new"]["samples"]) == 2

    # A test may use both ways to report.
    project.write(
        "tests/test_a.py",
        "def test_sum(benchmark, record_metric): record_metric('sum', benchmark.pedantic(sum, ([1, 2],)))\n",
    )
    assert [comparison["metric"] for comparison in comparisons(project.run())] == ["sum", "time"]


def test_a_benchmark_that_was_stopped_between_samples_is_not_reused_as_a_pass(project, baseline):
    project.write("tests/test_z.py", "import os\ndef test_z(): assert not os.path.exists('../flag')\n")
    project.commit()
    project.write("flag", "")

    stopped = results_in(run_with(project, [50], verb="pipeline", code=1).folder / "Unit-1")

    assert stopped.outcomes[STEP] == "not_run"
    assert "before its last sample" in stopped.reasons[STEP]

    project.remove("flag")
    assert "REGRESSION DETECTED" in run_with(project, [50], verb="pipeline", code=1).text


def test_stages_with_different_settings_need_separate_baselines(project):
    project.write("tests/test_a.py", "import os\ndef test_it(record_metric): record_metric('t', int(os.getenv('T')))")
    stages = {"A": {"env": {"T": 10}}, "B": {"env": {"T": 50}}}
    project.configure(stages=stages, perf={"samples": 1})
    project.run("--stage", "A")
    project.run(verb="pipeline")
    assert "A-1 and B-1 both measured" in project.call("perf", "accept", "latest", code=2).stderr

    project.configure(stages=stages, perf={"samples": 1, "baselines": "base/{gpu}/{stage}.json"})
    project.call("perf", "accept", "latest")

    for stage in stages:
        assert comparisons(project.run("--stage", stage))[0]["verdict"] == "unchanged"


def test_accept_never_removes_a_baseline_silently(project, baseline):
    baseline_before = baseline.read_text()

    project.write("tests/test_a.py", "def test_step(): pass\n")
    without_metrics = project.run(code=1)
    project.call("perf", "accept", without_metrics.folder, code=2)
    assert baseline.read_text() == baseline_before

    project.write("tests/test_a.py", "def test_step(record_metric): record_metric('other', 1)\n")
    with_another_metric = project.run(code=1)
    assert f"removed step of {STEP} / batch 8" in project.call("perf", "accept", with_another_metric.folder).stdout


@pytest.mark.parametrize("arguments", ["unit=str(value)", 'unit="ms", case=str(value)'])
def test_samples_that_differ_in_unit_or_case_are_red(project, arguments):
    write_benchmark(project, record=f'record_metric("step", value, {arguments})')

    assert "not reported in every run" in run_with(project, [1, 2], code=1).reasons[STEP]


def test_a_benchmark_that_passes_although_marked_xfail_is_judged_too(project, baseline):
    write_benchmark(project, mark="@pytest.mark.xfail")

    assert "REGRESSION DETECTED" in run_with(project, [50], code=1).reasons[STEP]


def test_an_even_slower_outlier_does_not_hide_a_regression(project, baseline):
    assert "with outliers capped" in run_with(project, [30, 900, 30.1], code=1).reasons[STEP]


def test_a_skip_does_not_discard_the_samples_before_it(project, baseline):
    assert "REGRESSION DETECTED" in run_with(project, [30, 30.1, "skip"], code=1).reasons[STEP]

    without_regression = run_with(project, [10, "skip"])
    assert without_regression.outcomes[STEP] == "skipped"
    assert without_regression.report["benchmarks"] == []


def test_check_reports_a_damaged_baseline_and_a_pattern_that_matches_no_test(project, baseline):
    project.configure(perf={"tests": [STEP, "pref/*"]})
    baseline.write_text("<<<<<<< HEAD\n" + baseline.read_text())

    assert sorted(finding_codes(project)) == ["bad-syntax", "unmatched-pattern"]


def test_baselines_that_the_gate_would_not_find_are_reported(project, baseline):
    project.configure(perf={"baselines": "ci/baseline/{gpu}.json"})
    assert "write `ci/baselines/{gpu}.json`" in run_with(project, [30], code=2).stderr
    assert finding_codes(project, "--static") == ["near-miss"]

    project.configure(perf={"baselines": "elsewhere/{gpu}.json"})
    assert finding_codes(project, "--static", "--strict") == ["unmatched-path"]

    project.configure()
    write_benchmark(project, name="renamed")
    assert finding_codes(project) == ["stale-baseline"]


# The statistical rule alone, through `perf compare`


def write_metrics_file(project, name, samples_of_metric):
    metrics = {metric: {"better": "lower", "samples": samples} for metric, samples in samples_of_metric.items()}
    project.write(name, json.dumps({"version": 1, "cases": {"c": metrics}}))


def test_compare_says_when_the_rank_test_decided(project):
    write_metrics_file(project, "old", {"time": [10, 10.1, 10.2, 10.3, 10.4]})
    write_metrics_file(project, "new", {"time": [20, 25, 30, 35, 900]})

    assert "(0.0079 by ranks)" in project.call("perf", "compare", "old", "new", code=1).stdout


def regressed_share(project, noise, outlier_rate, slowdown):
    """The share of regressions in 1,000 seeded comparisons of 5 samples with 5. An outlier takes ten times as long."""
    generator = random.Random(1)

    def sample(mean):
        value = generator.gauss(mean, mean * noise)
        is_outlier = generator.random() < outlier_rate
        return value * 10 if is_outlier else value

    def simulated_metrics(mean):
        return {str(number): [sample(mean) for _ in range(5)] for number in range(1000)}

    write_metrics_file(project, "old", simulated_metrics(mean=1))
    write_metrics_file(project, "new", simulated_metrics(mean=slowdown))
    compared = project.json("perf", "compare", "old", "new", "--soft")["comparisons"]
    verdicts = [comparison["verdict"] for comparison in compared]
    return verdicts.count("regressed") / len(verdicts)


@pytest.mark.parametrize(
    ("noise", "outlier_rate", "max_false_alarms", "min_caught"),
    [
        (0.05, 0, 0.005, 0.99),
        (0.15, 0, 0.035, 0.4),
        (0.05, 0.1, 0.01, 0.5),
    ],
)
def test_false_alarms_and_misses_on_simulated_samples(project, noise, outlier_rate, max_false_alarms, min_caught):
    false_alarms = regressed_share(project, noise, outlier_rate, slowdown=1)
    caught = regressed_share(project, noise, outlier_rate, slowdown=1.25)

    print(f"noise {noise:.0%}, outliers {outlier_rate:.0%}: {false_alarms:.1%} false alarms, {caught:.1%} caught")
    assert false_alarms <= max_false_alarms
    assert caught >= min_caught
