"""`--profiler`, against the real engine and a stand-in for vLLM and SGLang."""

import json
import signal
import sys

import pytest
from scratch import FIXTURES, REPOSITORY, eventually

TESTS = """
    import os, pytest, urllib.request

    def ask(path, body=None):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(os.environ["CI_RUN_SERVER_LLM_URL"] + path, body)
"""


def serve(project, profiler, *flags, tests=("def test_a(): ask('/a')",), command=None, **keys):
    command = command or [sys.executable, str(FIXTURES / "profiled_server.py")]
    server = {"command": [*command, "--port", "{port}", *flags], "profiler": profiler, **keys.pop("server", {})}
    project.configure(servers={"llm": server}, **keys)
    project.write("tests/test_p.py", TESTS + "".join(f"    {test}\n" for test in tests))


def traces(said):
    """By their paths under profiles/. The report must name exactly the files that are there."""
    named = [said.folder / one["part"] / file for one in said.report.get("profiles", []) for file in one["files"]]
    assert sorted(named) == sorted(path for path in said.folder.glob("part*/artifacts/**/*") if path.is_file())
    return {str(path).split("/artifacts/profiles/")[1]: json.loads(path.read_text()) for path in named}


def test_a_decode_only_profile_of_the_engine_has_no_prefill(project):
    request = json.dumps({"text": ["one", "two"], "sampling_params": {"max_new_tokens": 9}}).encode()
    engine = {"command": [str(REPOSITORY / "target/debug/engine"), "serve"], "server": {"ready": {"http": "/health"}}}
    serve(project, {"api": "sglang"}, "--dp", "2", tests=[f"def test_a(): ask('/generate', {request})"], **engine)

    def steps(flag):
        found = traces(project.run(flag)).items()
        return {
            path: [e["name"] for e in trace["traceEvents"] if e["name"] in ("prefill", "decode")]
            for path, trace in found
        }

    path = "test_p.py-test_a/llm/replica{0}/profile-dp{0}-{1}.trace.json".format
    decode = {path(rank, "decode"): ["decode"] * 3 for rank in (0, 1)}
    assert steps("--profiler=decode,steps=3") == decode
    assert steps("--profiler=by-stage,steps=3") == decode | {path(rank, "prefill"): ["prefill"] for rank in (0, 1)}


def test_vllm_is_told_at_launch_and_each_test_gets_its_own_traces(project):
    tests = ["def test_a(): ask('/a')", "def test_b(): ask('/b')", "def test_c(): pytest.skip()"]
    serve(project, {"api": "vllm", "contents": ["shapes", "memory"]}, tests=tests)
    said = project.run("--profiler=steps=7")
    found = traces(said)
    assert {path: trace["work"] for path, trace in found.items()} == {
        f"test_p.py-test_{name}/llm/replica{n}/dp{n}_rank0.pt.trace.json": [f"/{name}"] for name in "ab" for n in (0, 1)
    }
    path, trace = found.popitem()
    folder = trace["config"].pop("torch_profiler_dir")
    assert trace["config"] == {
        "profiler": "torch",
        "torch_profiler_with_stack": False,
        "torch_profiler_record_shapes": True,
        "torch_profiler_with_memory": True,
        "max_iterations": 7,
        "ignore_frontend": True,
    }
    assert trace["variables"] == {} and folder
    assert said.faults == [] and path in said.stdout


def test_an_old_vllm_gets_variables_in_place_of_the_flag(project):
    serve(project, {"api": "vllm", "contents": ["shapes"], "config_flag": False}, tests=["def test_a(): ask('/a')"])
    _, trace = traces(project.run("--profiler=steps=7")).popitem()
    assert trace["config"] == {} and trace["variables"].pop("VLLM_TORCH_PROFILER_DIR")
    assert trace["variables"] == {
        "VLLM_TORCH_PROFILER_WITH_STACK": "0",
        "VLLM_TORCH_PROFILER_RECORD_SHAPES": "1",
        "VLLM_TORCH_PROFILER_WITH_PROFILE_MEMORY": "0",
        "VLLM_PROFILER_MAX_ITERS": "7",
    }


def test_sglang_that_stopped_by_itself_and_ignored_the_stages(project):
    names = ["p-TP-0-EXTEND.trace.json.gz", "p-TP-0-DECODE.trace.json.gz"]
    serve(project, {"api": "sglang", "contents": ["stack", "memory"]}, "--stop-status", "500", "--names", *names)
    said = project.run("--profiler=decode")
    [(path, trace)] = traces(said).items()
    assert path.endswith("replica0/" + names[1])
    sent = [trace["body"][key] for key in ("with_stack", "record_shapes", "profile_stages", "num_steps")]
    assert sent == [True, False, ["decode"], 5]
    assert said.faults == ["profiler"] and "cannot hold `memory`" in said.stdout


def test_a_red_test_is_run_again_with_a_profile_of_each_attempt(project):
    serve(project, {"api": "vllm", "config_flag": False}, tests=["def test_a(): ask('/a'); os._exit(1)"])
    first = project.run(code=1)
    assert traces(first) == {}
    again = traces(project.run("--failed", first.folder, "--profiler", "--retries", 1, code=1))
    assert {path.split("/")[0] for path in again} == {"test_p.py-test_a", "test_p.py-test_a+2"}
    assert all(trace["config"] == {} for trace in again.values())
    assert len(traces(project.run(first.folder, "--profiler", verb="repro", code=1))) == 2


@pytest.mark.parametrize(
    ("profiler", "flags", "body", "cause"),
    [
        ({"api": "vllm"}, [], "pass", "it wrote no trace"),
        ({"api": "sglang", "stages": ["decode"]}, [], "ask('/a')", "it wrote no decode trace"),
        (
            {"api": "vllm", "timeout": "1s"},
            ["--stop-takes", "600"],
            "ask('/a')",
            "/stop_profile had no answer after 1s",
        ),
    ],
)
def test_a_missing_trace_makes_the_run_red(project, profiler, flags, body, cause):
    serve(project, profiler, *flags, tests=[f"def test_a(): {body}"])
    said = project.run("--profiler", code=1)
    assert (said.outcomes, said.faults) == ({"test_p.py::test_a": "passed"}, ["profiler"])
    assert f"test_p.py::test_a: {cause}" in said.stdout


def test_a_flag_that_cannot_be_followed_is_refused(project):
    serve(project, {"api": "vllm"}, tests=["def test_a(): pass", "def test_b(): pass"], server={"tests": ["*_a"]})
    assert "none of the chosen tests" in project.run("--profiler", "-k", "test_b", code=2).stderr
    assert "`decod` is none of" in project.run("--profiler=decod", code=2).stderr
    assert "from 1 up" in project.run("--profiler=steps=0", code=2).stderr
    assert "--store-durations" in project.run("--profiler", "--store-durations", code=2).stderr


def test_writing_a_trace_is_not_the_tests_time(project):
    serve(project, {"api": "vllm"}, "--stop-takes", "6", timeout="5s")
    said = project.run("--profiler")
    assert len(traces(said)) == 2 and said.rows["test_p.py::test_a"]["duration_s"] < 5


def test_a_benchmark_is_profiled_around_one_run_of_its_client(project):
    bench = {"server": [str(REPOSITORY / "target/debug/engine"), "serve", "--port", "{port}"], "runs": 3}
    pair = {"name": "s", "client_configs": [{"name": "c", "isl": 5, "osl": 4, "concurrency": 1, "iterations": 1}]}
    project.write("tests/a.yaml", json.dumps({"server_configs": [pair]}))
    project.configure(suite={"runner": "bench", "bench": bench})
    assert "none of the chosen tests" in project.run("--profiler", code=2).stderr

    project.configure(suite={"runner": "bench", "bench": {**bench, "profiler": {"api": "sglang"}}})
    [profile] = (said := project.run("--profiler=decode,steps=99")).report["profiles"]
    assert profile["files"] == ["artifacts/profiles/a.yaml-s-c/bench/replica0/profile-dp0-decode.trace.json"]
    events = json.loads((said.folder / "part0" / profile["files"][0]).read_text())["traceEvents"]
    # Prefill gives the first of the four tokens. The warm-up is not there.
    assert [event["name"] for event in events].count("decode") == 3
    assert "profiles" not in project.run().report


def test_a_cancel_does_not_wait_for_a_trace(project):
    serve(project, {"api": "vllm"}, "--stop-takes", "600")
    out = project.new_folder()
    run, log = project.spawn("--profiler", "--out", out), out / "part0/server-llm.log"
    eventually(lambda: log.exists() and "stopping" in log.read_text())
    run.send_signal(signal.SIGTERM)
    assert run.wait(30) == 143
    assert json.loads((out / "report.json").read_text())["totals"] == {"passed": 1}
    assert project.survivors() == []
