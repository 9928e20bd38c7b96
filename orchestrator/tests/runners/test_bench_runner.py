"""The bench runner and its load client, against a server with known delays."""

import json
import socket
from pathlib import Path

import pytest
import yaml
from scratch import BINARY, eventually

SERVER = ["python3", str(Path(__file__).with_name("streaming_server.py")), "{port}", "{config}"]
ONE = "a.yaml::s-c"
LATENCIES = [(how, what) for how in ("Mean", "Median", "P99") for what in ("TTFT", "TPOT", "ITL", "E2EL")]
LABELS = ["Request throughput (req/s)", "Output token throughput (tok/s)", "Total token throughput (tok/s)"]
LABELS += [f"{how} {what} (ms)" for how, what in LATENCIES]


def suite(project, **keys):
    bench = {"server": SERVER, "warmup": 0, "runs": 1, **keys}
    project.configure(suite={"runner": "bench", "bench": bench})


def benchmark(project, client=(), **server):
    clients = [{"name": "c", "isl": 5, "osl": 4, **dict(client)}]
    project.write(
        "tests/a.yaml", yaml.safe_dump({"server_configs": [{"name": "s", **server, "client_configs": clients}]})
    )


def printing(project, lines, status=0):
    """A client that prints these lines, with its seed for SEED."""
    text = "\n".join(lines)
    project.write(
        "client.py",
        f"import sys\nprint({text!r}.replace('SEED', sys.argv[1]), sys.argv[2:], sep='\\n')\nsys.exit({status})",
    )
    return ["python3", "client.py", "{seed}", "{prompts}", "{name}", "{size}"]


def samples(project, said):
    project.call("perf", "accept", said.folder)
    (file,) = project.root.glob("ci/baselines/*.json")
    return {name: metric["samples"] for name, metric in json.loads(file.read_text())["cases"][ONE].items()}


def traced(project, key):
    return [seen for seen in project.trace() if key in seen]


def test_each_run_of_the_built_in_client_is_a_sample(project):
    suite(project, warmup=1, runs=2)
    benchmark(project, {"concurrency": 2, "iterations": 2, "osl": 10})
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        project.env.update(ALL_PROXY=f"http://127.0.0.1:{deaf.getsockname()[1]}", NO_PROXY="", no_proxy="")
        said = project.run()
    assert said.outcomes == {ONE: "passed"}
    found = samples(project, said)
    assert len(found) == 16 and {len(values) for values in found.values()} == {2}
    for run in (dict(zip(found, values, strict=True)) for values in zip(*found.values(), strict=True)):
        # The server's delays are lower bounds, however busy the machine is.
        assert run["mean_ttft"] >= 60 and run["mean_e2el"] >= 140 and run["token_throughput"] <= 20 / 0.14
        assert run["mean_itl"] > 2
        assert run["mean_e2el"] == pytest.approx(run["mean_ttft"] + 4 * run["mean_itl"], abs=0.01)
        assert run["mean_e2el"] == pytest.approx(run["mean_ttft"] + 9 * run["mean_tpot"], abs=0.01)
        assert run["total_token_throughput"] == pytest.approx(15 * run["seq_throughput"], abs=0.01)
    requests = [seen["request"] for seen in traced(project, "request")]
    assert len({tuple(request["prompt"]) for request in requests}) == len(requests) == 12
    assert {(len(one["prompt"]), one["model"], one["ignore_eos"]) for one in requests} == {(5, "served", True)}
    assert project.survivors() == []


def test_a_file_as_upstream_writes_it(project):
    suite(project, server=[*SERVER, "{model_name}", "{cache.share}", "{backend}", "{part}", "{{port}}"])
    project.write("base.yml", "max_batch_size: 99\nfrom_base: [1, two]\n")
    project.write("tests/other.yaml", "# No server_configs: here.\nkey: value\n")
    text = """
        metadata: {model_name: demo}
        environment: {server_env_var: A=file}
        server_configs:
        - max_batch_size: 4
          extra_llm_api_config_path: base.yml
          server_env_var: "A=x=1 B=2"
          cache: {share: 0.8, reuse: No, dtype: "8", none: null}
          client_configs:
          - {isl: 3, osl: 2}
          - {name: named, isl: 3, osl: 2, use_chat_template: false}
    """
    file = project.write("tests/deep/a.yaml", text)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    said = project.run()
    server = "deep/a.yaml::demo_tp1_ep1_pp1_cp1_bs4_attnTRTLLM_moe"
    assert said.outcomes == {f"{server}-con1_iter1_isl3_osl2": "passed", f"{server}-named": "passed"}
    first, second = traced(project, "port")
    cache = {"share": 0.8, "reuse": False, "dtype": "8", "none": None}
    assert yaml.safe_load(first["config"]) == {"max_batch_size": 4, "cache": cache, "from_base": [1, "two"]}
    assert (first["words"], first["a"]) == (["demo", "0.8", "pytorch", "part0", "{port}"], "x=1")
    low, high = map(int, first["ports"].split("-"))
    assert low <= first["port"] < second["port"] <= high


@pytest.mark.parametrize(
    ("key", "value"), [("dataset_file", "chats.json"), ("accuracy_config", {"enable_accuracy_test": True})]
)
def test_the_built_in_client_does_not_pass_for_a_load_that_it_cannot_make(project, key, value):
    suite(project)
    benchmark(project, {key: value})
    assert key in project.run(code=1).rows[ONE]["reason"] and not traced(project, "port")


def test_a_client_of_ones_own_is_read_by_its_labels(project):
    lines = ["Successful requests:  6", *(f"[rank0]: {label}:    1SEED.5  " for label in LABELS)]
    suite(project, client=printing(project, lines), warmup=1, runs=2)
    benchmark(project, {"concurrency": 2, "iterations": 3}, size="big")
    said = project.run()
    found = samples(project, said)
    assert len(found) == 15 and all(values == [11.5, 12.5] for values in found.values())
    assert "['6', 'c', 'big']" in next(said.folder.glob("**/client.log")).read_text()
    printing(project, [line.replace("1SEED", "2SEED") if "Mean TTFT" in line else line for line in lines])
    assert "REGRESSION DETECTED: mean_ttft" in project.run(code=1).text


@pytest.mark.parametrize(
    ("labels", "more", "status", "reason"),
    [
        (LABELS[:-1], "", 0, "printed no `P99 E2EL (ms)`"),
        (LABELS, "Mean ITL (ms): nan", 0, "printed NaN for `Mean ITL (ms)`"),
        (LABELS, "Successful requests: 1", 0, "had 2 failed requests"),
        (LABELS, "Total failed requests: 1", 0, "had a failed request"),
        (LABELS, "", 4, "exited with status 4"),
    ],
)
def test_a_client_that_falls_short_is_red(project, labels, more, status, reason):
    suite(project, client=printing(project, [*(f"{label}: 1" for label in labels), more], status))
    benchmark(project, {"iterations": 3}, size=1)
    said = project.run(code=1)
    assert said.outcomes == {ONE: "failed"} and f"the client {reason} (run 1 of 1)" in said.text
    assert not said.report.get("benchmarks")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("refuse", ["had a failed request", "HTTP 500", "out of blocks"]),
        ("error", ["had a failed request", "preempted"]),
        ("cut", ["had a failed request", "neither a `finish_reason` nor `[DONE]`"]),
        ("crash", ["the server exited with status 1 (before /health answered)", "no such model"]),
        ("die", ["run 1 of 1)"]),
    ],
)
def test_a_faulty_server_is_red(project, fault, words):
    suite(project)
    benchmark(project, server_env_var=f"FAULT={fault}")
    said = project.run(code=1)
    assert said.outcomes == {ONE: "failed"} and all(word in said.text for word in words), said.text
    assert project.survivors() == []


def test_a_server_that_is_never_ready_ends_with_its_test(project):
    suite(project)
    benchmark(project, server_env_var="FAULT=unready")
    assert project.run("--timeout", "2s", code=1).outcomes == {ONE: "timed_out"}
    assert project.survivors() == []


def test_a_wrong_placeholder_starts_no_server(project):
    suite(project, client=["client", "{promts}"])
    benchmark(project)
    said = project.run(code=1)
    assert "`{promts}` has no value" in said.text and "`prompts`" in said.text and project.trace() == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("server_configs:\n- name: s\n  client_configs:\n  - osl: 0\n", "a.yaml:4: osl: expected a whole number"),
        ("server_configs:\n- name: s\n  client_config: []\n", "a.yaml:2: expected `client_configs`"),
        ("server_configs:\n- client_configs:\n  - {}\n  - {}\n", "a.yaml:4: "),
        ("server_configs:\n- server_env_var: A\n  client_configs: [{}]\n", "a.yaml:2: server_env_var"),
    ],
)
def test_a_wrong_file_is_red_with_its_line(project, text, message):
    suite(project)
    project.write("tests/a.yaml", text)
    assert message in project.run(code=1).text


def test_a_list_names_files_and_pairs(project):
    benchmark(project)
    project.write("tests/b.yml", "server_configs: [{name: s, client_configs: [{name: c}, {name: d}]}]")
    project.listing(["a.yaml", "b.yml::s-d"], suite={"runner": "bench", "bench": {"server": SERVER}})
    plan = project.call("plan", "--json").stdout
    assert ONE in plan and "b.yml::s-d" in plan and "b.yml::s-c" not in plan


def test_wrong_settings_are_refused(project):
    project.configure(suite={"runner": "bench"})
    assert "needs a server's command" in project.call("plan", code=2).text
    suite(project, runs=0)
    assert "bench.runs: cannot be 0" in project.call("plan", code=2).text


def test_the_load_client_stands_alone(project):
    flags = [
        "--prompts",
        "8",
        "--concurrency",
        "4",
        "--isl",
        "20",
        "--osl",
        "4",
        "--range-ratio",
        "0.5",
        "--model",
        "m",
    ]
    suite(project, client=[BINARY, "perf", "load", "{url}/v1/", *flags])
    benchmark(project)
    project.run()
    requests = [seen["request"] for seen in traced(project, "request")]
    lengths = {len(request["prompt"]) for request in requests}
    assert len(requests) == 8 and requests[0]["model"] == "m"
    assert len(lengths) > 1 and lengths <= set(range(10, 31))
    assert all(32 <= token < 94 for request in requests for token in request["prompt"])
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        said = project.call("perf", "load", f"http://127.0.0.1:{deaf.getsockname()[1]}", "--prompts", 2, code=1)
    assert "2 failed: " in said.stderr and "TTFT" not in said.stdout
    assert "expected an address" in project.call("perf", "load", "no address", code=2).text


@pytest.mark.parametrize("isolate", [[], ["network", "pid"]])
def test_a_killed_run_leaves_neither_server_nor_client(project, isolate):
    project.configure(suite={"runner": "bench", "isolate": isolate, "bench": {"server": SERVER}})
    benchmark(project, {"osl": 100_000})
    run = project.spawn()
    eventually(lambda: traced(project, "request"))
    run.kill()
    eventually(lambda: not project.survivors())


def test_vllms_acceptance_length_is_read(project):
    suite(project, client=printing(project, [f"{label}: 5" for label in LABELS] + ["Acceptance length:    2.50"]))
    benchmark(project, {"size": 1}, speculative_config={"decoding_type": "Eagle"})
    assert samples(project, project.run())["al"] == [2.5]


def test_vllms_client_is_asked_for_end_to_end_latency(project):
    """By default it prints only TTFT, TPOT and ITL."""
    client = project.write(
        "bin/vllm",
        f"""
        #!/usr/bin/env python3
        import sys
        asked = sys.argv[-1] if "--percentile-metrics" in sys.argv else "ttft,tpot,itl"
        for label in {LABELS!r}:
            if not label.endswith("(ms)") or label.split()[1].lower() in asked.split(","):
                print(f"{{label}}: 5.0")
        """,
    )
    client.chmod(0o755)
    benchmark(project)
    for flags, has_e2el in ([], True), (["--percentile-metrics", "ttft,tpot,itl"], False):
        suite(project, client=["bin/vllm", "bench", "serve", *flags])
        assert ("mean_e2el" in samples(project, project.run())) == has_e2el
        next(project.root.glob("ci/baselines/*.json")).unlink()
