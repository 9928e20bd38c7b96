"""`--profiler`, against this repository's engine and fixtures/profiled_server.py, a stand-in for vLLM and SGLang."""

import json
import signal
import sys

import pytest
from sample_code import define, source
from scratch import ENGINE, FIXTURES, eventually, read_json, results_in

TEST = "test_p.py::test_a"


def stand_in(profiler, *flags, **settings):
    """The settings of a stand-in server. The `work` of its traces lists the paths that were requested."""
    command = [sys.executable, str(FIXTURES / "profiled_server.py"), "--port", "{port}", *flags]
    return {"command": command, "profiler": profiler, **settings}


def write_tests(project, **bodies):
    """Writes test_p.py with a function `test_NAME` for each `NAME=BODY`. `request(path)` calls the server `llm`."""
    head = """
        import os, pytest, urllib.request
        def request(path, body=None):
            without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            without_proxy.open(os.environ["CI_RUN_SERVER_LLM_URL"] + path, body)
    """
    functions = [define(f"test_{name}()", body) for name, body in bodies.items()]
    project.write("tests/test_p.py", source(head, *functions))


def traces(run):
    """The run's traces, by their paths under profiles/. The report must name exactly the files that are there."""
    reported = []
    for profile in run.report.get("profiles", []):
        reported += [run.folder / profile["part"] / file for file in profile["files"]]
    on_disk = [path for path in run.folder.glob("part*/artifacts/**/*") if path.is_file()]
    assert sorted(reported) == sorted(on_disk)
    return {str(path).split("/artifacts/profiles/")[1]: read_json(path) for path in reported}


def engine_steps(trace):
    return [event["name"] for event in trace["traceEvents"] if event["name"] in ("prefill", "decode")]


def test_a_decode_only_profile_of_the_engine_has_no_prefill(project):
    body = json.dumps({"text": ["one", "two"], "sampling_params": {"max_new_tokens": 9}}).encode()
    write_tests(project, a=f"request('/generate', {body})")
    engine = {
        "command": [ENGINE, "serve", "--port", "{port}", "--dp", "2"],
        "profiler": {"api": "sglang"},
        "ready": {"http": "/health"},
    }
    project.configure(servers={"llm": engine})

    def steps_by_file(flag):
        return {path: engine_steps(trace) for path, trace in traces(project.run(flag)).items()}

    def file(rank, stage):
        return f"test_p.py-test_a/llm/replica{rank}/profile-dp{rank}-{stage}.trace.json"

    decode_files = {file(rank, "decode"): ["decode"] * 3 for rank in range(2)}
    prefill_files = {file(rank, "prefill"): ["prefill"] for rank in range(2)}
    assert steps_by_file("--profiler=decode,steps=3") == decode_files
    assert steps_by_file("--profiler=by-stage,steps=3") == decode_files | prefill_files


def test_vllm_gets_its_profiler_settings_at_launch_and_each_test_gets_its_own_traces(project):
    write_tests(project, a="request('/a')", b="request('/b')", c="pytest.skip()")
    project.configure(servers={"llm": stand_in({"api": "vllm", "contents": ["shapes", "memory"]})})

    run = project.run("--profiler=steps=7")

    found = traces(run)
    assert {path: trace["work"] for path, trace in found.items()} == {
        "test_p.py-test_a/llm/replica0/dp0_rank0.pt.trace.json": ["/a"],
        "test_p.py-test_a/llm/replica1/dp1_rank0.pt.trace.json": ["/a"],
        "test_p.py-test_b/llm/replica0/dp0_rank0.pt.trace.json": ["/b"],
        "test_p.py-test_b/llm/replica1/dp1_rank0.pt.trace.json": ["/b"],
    }
    path, trace = found.popitem()
    trace_folder = trace["config"].pop("torch_profiler_dir")
    assert trace_folder
    assert trace["config"] == {
        "profiler": "torch",
        "torch_profiler_with_stack": False,
        "torch_profiler_record_shapes": True,
        "torch_profiler_with_memory": True,
        "max_iterations": 7,
        "ignore_frontend": True,
    }
    assert trace["variables"] == {}
    assert run.faults == []
    assert path in run.stdout


def test_an_old_vllm_gets_variables_instead_of_the_flag(project):
    write_tests(project, a="request('/a')")
    project.configure(servers={"llm": stand_in({"api": "vllm", "contents": ["shapes"], "config_flag": False})})

    _, trace = traces(project.run("--profiler=steps=7")).popitem()

    assert trace["config"] == {}
    trace_folder = trace["variables"].pop("VLLM_TORCH_PROFILER_DIR")
    assert trace_folder
    assert trace["variables"] == {
        "VLLM_TORCH_PROFILER_WITH_STACK": "0",
        "VLLM_TORCH_PROFILER_RECORD_SHAPES": "1",
        "VLLM_TORCH_PROFILER_WITH_PROFILE_MEMORY": "0",
        "VLLM_PROFILER_MAX_ITERS": "7",
    }


def test_an_sglang_that_stops_by_itself_and_traces_every_stage_gives_the_requested_trace(project):
    write_tests(project, a="request('/a')")
    prefill_file = "p-TP-0-EXTEND.trace.json.gz"
    decode_file = "p-TP-0-DECODE.trace.json.gz"
    # SGLang answers /stop_profile with an error if the profiler has already stopped.
    flags = ["--stop-status", "500", "--names", prefill_file, decode_file]
    project.configure(servers={"llm": stand_in({"api": "sglang", "contents": ["stack", "memory"]}, *flags)})

    run = project.run("--profiler=decode")

    [(path, trace)] = traces(run).items()
    assert path.endswith(f"replica0/{decode_file}")
    start_request = trace["body"]
    assert start_request["with_stack"] is True
    assert start_request["record_shapes"] is False
    assert start_request["profile_stages"] == ["decode"]
    assert start_request["num_steps"] == 5
    assert run.faults == ["profiler"]
    assert "cannot hold `memory`" in run.stdout


def test_a_red_test_can_be_run_again_with_a_profile_of_each_attempt(project):
    write_tests(project, a=source("request('/a')", "os._exit(1)"))
    project.configure(servers={"llm": stand_in({"api": "vllm", "config_flag": False})})
    red_run = project.run(code=1)
    assert traces(red_run) == {}

    found = traces(project.run("--failed", red_run.folder, "--profiler", "--retries", 1, code=1))

    assert {path.split("/")[0] for path in found} == {"test_p.py-test_a", "test_p.py-test_a+2"}
    assert all(trace["config"] == {} for trace in found.values())
    assert len(traces(project.run(red_run.folder, "--profiler", verb="repro", code=1))) == 2


@pytest.mark.parametrize(
    ("server", "body", "cause"),
    [
        (stand_in({"api": "vllm"}), "pass", "it wrote no trace"),
        (stand_in({"api": "sglang", "stages": ["decode"]}), "request('/a')", "it wrote no decode trace"),
        (
            stand_in({"api": "vllm", "timeout": "1s"}, "--stop-takes", "600"),
            "request('/a')",
            "/stop_profile had no answer after 1s",
        ),
    ],
)
def test_a_missing_trace_makes_the_run_red(project, server, body, cause):
    write_tests(project, a=body)
    project.configure(servers={"llm": server})

    run = project.run("--profiler", code=1)

    assert run.outcomes == {TEST: "passed"}
    assert run.faults == ["profiler"]
    assert f"{TEST}: {cause}" in run.stdout


def test_a_profiler_flag_that_cannot_be_followed_is_refused(project):
    write_tests(project, a="pass", b="pass")
    project.configure(servers={"llm": stand_in({"api": "vllm"}, tests=["*_a"])})

    assert "none of the chosen tests" in project.run("--profiler", "-k", "test_b", code=2).stderr
    assert "`decod` is none of" in project.run("--profiler=decod", code=2).stderr
    assert "from 1 up" in project.run("--profiler=steps=0", code=2).stderr
    assert "--store-durations" in project.run("--profiler", "--store-durations", code=2).stderr


def test_the_time_to_write_a_trace_does_not_count_towards_the_tests_timeout(project):
    write_tests(project, a="request('/a')")
    project.configure(servers={"llm": stand_in({"api": "vllm"}, "--stop-takes", "6")}, timeout="5s")

    run = project.run("--profiler")

    assert len(traces(run)) == 2
    assert run.rows[TEST]["duration_s"] < 5


def test_a_benchmark_is_profiled_around_one_run_of_its_client(project):
    client = {"name": "c", "isl": 5, "osl": 4, "concurrency": 1, "iterations": 1}
    project.write("tests/a.yaml", json.dumps({"server_configs": [{"name": "s", "client_configs": [client]}]}))
    bench = {"server": [ENGINE, "serve", "--port", "{port}"], "runs": 3}
    project.configure(suite={"runner": "bench", "bench": bench})
    assert "none of the chosen tests" in project.run("--profiler", code=2).stderr

    project.configure(suite={"runner": "bench", "bench": {**bench, "profiler": {"api": "sglang"}}})
    run = project.run("--profiler=decode,steps=99")

    [profile] = run.report["profiles"]
    assert profile["files"] == ["artifacts/profiles/a.yaml-s-c/bench/replica0/profile-dp0-decode.trace.json"]
    trace = read_json(run.folder / "part0" / profile["files"][0])
    # Prefill gives the first of the four tokens. The warm-up is not in the trace.
    assert engine_steps(trace).count("decode") == 3
    assert "profiles" not in project.run().report


def test_a_cancel_does_not_wait_for_a_trace(project):
    write_tests(project, a="request('/a')")
    project.configure(servers={"llm": stand_in({"api": "vllm"}, "--stop-takes", "600")})
    folder = project.new_folder()
    server_log = folder / "part0/server-llm.log"
    process = project.spawn("--profiler", "--out", folder)
    eventually(lambda: server_log.exists() and "stopping" in server_log.read_text())

    process.send_signal(signal.SIGTERM)

    assert process.wait(30) == 128 + signal.SIGTERM
    assert results_in(folder).report["totals"] == {"passed": 1}
    assert project.survivors() == []
