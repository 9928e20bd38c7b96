"""/start_profile and /stop_profile, and the traces that they write."""

import json

import pytest
from harness import content, prompt, prompts

# The steps of the request that `profile` sends, each as its stage and its number of tokens.
STEPS = {"prefill": [("prefill", 256), ("prefill", 44)], "decode": [("decode", 1)] * 9}


@pytest.fixture(autouse=True)
def no_open_profile(engine):
    """Stops any running profile. Other files must not do this, or they would stop that of `ci-run --profiler`."""
    engine.request("POST", "/stop_profile")
    yield
    engine.request("POST", "/stop_profile")


def steps(trace):
    events = json.loads(trace.read_text())["traceEvents"]
    return [(event["name"], event["args"]["tokens"]) for event in events if event["name"] in ("prefill", "decode")]


def profile(engine, folder, **settings):
    """Profiles a request of two prefill steps and nine decode steps. Returns each trace's steps, by file name."""
    engine.post("/start_profile", output_dir=str(folder), profile_id="run", **settings)
    engine.generate_one(prompt(300), max_new_tokens=10)
    reported_paths = engine.post("/stop_profile")["traces"]
    assert sorted(reported_paths) == sorted(str(trace) for trace in folder.iterdir())
    return {trace.name: steps(trace) for trace in folder.iterdir()}


def test_one_trace_holds_both_stages(engine, artifacts):
    assert profile(engine, artifacts) == {"run-dp0-prefill-decode.trace.json": STEPS["prefill"] + STEPS["decode"]}


def test_by_stage_writes_a_trace_for_each(engine, artifacts):
    expected = {f"run-dp0-{stage}.trace.json": STEPS[stage] for stage in STEPS}
    assert profile(engine, artifacts, profile_by_stage=True) == expected


@pytest.mark.parametrize("stage", STEPS)
def test_only_the_chosen_stage_is_traced(engine, artifacts, stage):
    traces = profile(engine, artifacts, profile_by_stage=True, profile_stages=[stage])
    assert traces == {f"run-dp0-{stage}.trace.json": STEPS[stage]}


@pytest.mark.parametrize("count", [1, 5])
def test_num_steps_bounds_each_trace(engine, artifacts, count):
    expected = {f"run-dp0-{stage}.trace.json": STEPS[stage][:count] for stage in STEPS}
    assert profile(engine, artifacts, profile_by_stage=True, num_steps=count) == expected


def test_a_full_trace_is_written_without_a_stop(engine, artifacts):
    engine.post("/start_profile", output_dir=str(artifacts / "new"), profile_stages=["decode"], num_steps=3)
    engine.generate_one("abc")
    assert [steps(trace) for trace in artifacts.glob("new/*-decode*")] == [[("decode", 1)] * 3]


def test_a_second_start_writes_the_first_profile(engine, artifacts):
    engine.post("/start_profile", output_dir=str(artifacts))
    engine.generate_one("abc", max_new_tokens=1)
    engine.post("/start_profile", output_dir=str(artifacts))
    assert engine.post("/stop_profile")["traces"] == []
    assert [steps(trace) for trace in artifacts.iterdir()] == [[("prefill", 3)]]


def test_spans_nest_and_steps_do_not_overlap(engine, artifacts):
    profile(engine, artifacts)
    (trace,) = artifacts.iterdir()
    events = json.loads(trace.read_text())["traceEvents"]
    assert {event["ph"] for event in events} == {"X"}
    previous_end = 0
    for step, forward, sample in zip(events[::3], events[1::3], events[2::3]):
        assert previous_end <= step["ts"]
        assert step["ts"] == forward["ts"]
        assert forward["ts"] < sample["ts"]
        assert forward["dur"] + sample["dur"] == step["dur"]
        previous_end = step["ts"] + step["dur"]


def test_profiling_does_not_change_results(engine, artifacts):
    expected = engine.generate(prompts(16), max_new_tokens=48)
    engine.post("/start_profile", output_dir=str(artifacts))
    assert content(engine.generate(prompts(16), max_new_tokens=48)) == content(expected)


def test_stop_needs_a_start(engine):
    assert "no profile" in engine.post("/stop_profile", status=400)["error"]


def test_an_unusable_folder_is_refused_at_the_start(engine, tmp_path):
    file = tmp_path / "file"
    file.touch()
    answer = engine.post("/start_profile", status=400, output_dir=str(file))
    assert str(file) in answer["error"]


@pytest.mark.parametrize(("field", "value"), [("num_steps", 0), ("profile_id", "a/b"), ("profile_stages", [])], ids=str)
def test_bad_settings_are_refused(engine, tmp_path, field, value):
    answer = engine.post("/start_profile", status=400, output_dir=str(tmp_path), **{field: value})
    assert field in answer["error"]
