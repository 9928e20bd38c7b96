"""The bench runner and its load client, against support/streaming_server.py, a server with known delays."""

import socket
from contextlib import contextmanager
from itertools import product

import pytest
import streaming_server
import yaml
from scratch import BINARY, eventually, read_json

SERVER = ["python3", streaming_server.__file__, "{port}", "{config}"]
# The id of the one test that `write_benchmark` defines: the server `s` with the client `c`.
BENCHMARK = "a.yaml::s-c"

# The labels by which the runner finds the metrics in a client's output.
LATENCIES = product(["Mean", "Median", "P99"], ["TTFT", "TPOT", "ITL", "E2EL"])
LABELS = [
    "Request throughput (req/s)",
    "Output token throughput (tok/s)",
    "Total token throughput (tok/s)",
    *(f"{statistic} {latency} (ms)" for statistic, latency in LATENCIES),
]


def configure_bench(project, **settings):
    project.configure(suite={"runner": "bench", "bench": {"server": SERVER, "warmup": 0, "runs": 1, **settings}})


def write_benchmark(project, client=(), **server):
    """Writes a.yaml with one server and one client, each with these further settings."""
    client_config = {"name": "c", "isl": 5, "osl": 4, **dict(client)}
    server_config = {"name": "s", **server, "client_configs": [client_config]}
    project.write("tests/a.yaml", yaml.safe_dump({"server_configs": [server_config]}))


def write_client(project, lines, exit_code=0):
    """Writes a client that prints these lines, with its seed for SEED, and then its arguments. Returns its command."""
    text = "\n".join(lines)
    project.write(
        "client.py",
        f"""
        import sys
        print({text!r}.replace("SEED", sys.argv[1]))
        print(sys.argv[2:])
        sys.exit({exit_code})
        """,
    )
    return ["python3", "client.py", "{seed}", "{prompts}", "{name}", "{size}"]


def accepted_samples(project, run):
    """Accepts a run as the baseline, and returns the samples of each metric in it."""
    project.call("perf", "accept", run.folder)
    [baseline] = project.root.glob("ci/baselines/*.json")
    metrics = read_json(baseline)["cases"][BENCHMARK]
    return {name: metric["samples"] for name, metric in metrics.items()}


def server_starts(project):
    return [record for record in project.trace() if "port" in record]


def server_requests(project):
    return [record["request"] for record in project.trace() if "request" in record]


@contextmanager
def refusing_url():
    """The URL of a port that this test holds, and on which nothing listens."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def test_each_run_of_the_built_in_client_is_one_sample(project):
    configure_bench(project, warmup=1, runs=2)
    write_benchmark(project, {"concurrency": 2, "iterations": 2, "osl": 10})

    # The client must ignore a proxy.
    with refusing_url() as proxy:
        project.env.update(ALL_PROXY=proxy, NO_PROXY="", no_proxy="")
        run = project.run()

    assert run.outcomes == {BENCHMARK: "passed"}
    samples = accepted_samples(project, run)
    assert len(samples) == 16
    assert {len(values) for values in samples.values()} == {2}
    for index in range(2):
        sample = {name: values[index] for name, values in samples.items()}
        # The server's delays are lower bounds, however busy the machine is.
        assert sample["mean_ttft"] >= 60
        assert sample["mean_e2el"] >= 140
        assert sample["token_throughput"] <= 20 / 0.14
        assert sample["mean_itl"] > 2
        # A response has 10 tokens in 5 events, and its prompt has 5 tokens.
        assert sample["mean_e2el"] == pytest.approx(sample["mean_ttft"] + 4 * sample["mean_itl"], abs=0.01)
        assert sample["mean_e2el"] == pytest.approx(sample["mean_ttft"] + 9 * sample["mean_tpot"], abs=0.01)
        assert sample["total_token_throughput"] == pytest.approx(15 * sample["seq_throughput"], abs=0.01)

    # No prompt is sent twice, so a prefix cache cannot improve the numbers.
    requests = server_requests(project)
    assert len(requests) == 12
    assert len({tuple(request["prompt"]) for request in requests}) == 12
    for request in requests:
        assert len(request["prompt"]) == 5
        assert request["model"] == "served"
        assert request["ignore_eos"] is True
    assert project.survivors() == []


def test_a_benchmark_file_as_tensorrt_llm_writes_it(project):
    configure_bench(project, server=[*SERVER, "{model_name}", "{cache.share}", "{backend}", "{part}", "{{port}}"])
    project.write("base.yml", "max_batch_size: 99\nfrom_base: [1, two]\n")
    project.write("tests/other.yaml", "# No server_configs: here.\nkey: value\n")
    file = project.write(
        "tests/deep/a.yaml",
        """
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
        """,
    )
    file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")

    run = project.run()

    server_id = "deep/a.yaml::demo_tp1_ep1_pp1_cp1_bs4_attnTRTLLM_moe"
    assert run.outcomes == {f"{server_id}-con1_iter1_isl3_osl2": "passed", f"{server_id}-named": "passed"}
    first, second = server_starts(project)
    assert yaml.safe_load(first["config"]) == {
        "max_batch_size": 4,
        "cache": {"share": 0.8, "reuse": False, "dtype": "8", "none": None},
        "from_base": [1, "two"],
    }
    assert first["arguments"] == ["demo", "0.8", "pytorch", "part0", "{port}"]
    assert first["variable_a"] == "x=1"
    lowest_port, highest_port = map(int, first["port_block"].split("-"))
    assert lowest_port <= first["port"] < second["port"] <= highest_port


@pytest.mark.parametrize(
    ("key", "value"),
    [("dataset_file", "chats.json"), ("accuracy_config", {"enable_accuracy_test": True})],
)
def test_the_built_in_client_fails_a_benchmark_whose_load_it_cannot_generate(project, key, value):
    configure_bench(project)
    write_benchmark(project, {key: value})

    assert key in project.run(code=1).reasons[BENCHMARK]
    assert not server_starts(project)


def test_the_output_of_a_custom_client_is_read_by_its_labels(project):
    lines = ["Successful requests:  6", *(f"[rank0]: {label}:    1SEED.5  " for label in LABELS)]
    configure_bench(project, client=write_client(project, lines), warmup=1, runs=2)
    write_benchmark(project, {"concurrency": 2, "iterations": 3}, size="big")

    run = project.run()

    assert list(accepted_samples(project, run).values()) == [[11.5, 12.5]] * 15
    client_log = next(run.folder.glob("**/client.log"))
    assert "['6', 'c', 'big']" in client_log.read_text()

    slower_lines = [line.replace("1SEED", "2SEED") if "Mean TTFT" in line else line for line in lines]
    write_client(project, slower_lines)
    assert "REGRESSION DETECTED: mean_ttft" in project.run(code=1).text


@pytest.mark.parametrize(
    ("labels", "last_line", "exit_code", "reason"),
    [
        (LABELS[:-1], "", 0, "printed no `P99 E2EL (ms)`"),
        (LABELS, "Mean ITL (ms): nan", 0, "printed NaN for `Mean ITL (ms)`"),
        (LABELS, "Successful requests: 1", 0, "had 2 failed requests"),
        (LABELS, "Total failed requests: 1", 0, "had a failed request"),
        (LABELS, "", 4, "exited with status 4"),
    ],
)
def test_a_client_that_fails_or_leaves_out_a_metric_fails_the_benchmark(project, labels, last_line, exit_code, reason):
    lines = [f"{label}: 1" for label in labels] + [last_line]
    configure_bench(project, client=write_client(project, lines, exit_code))
    write_benchmark(project, {"iterations": 3}, size=1)

    run = project.run(code=1)

    assert run.outcomes == {BENCHMARK: "failed"}
    assert f"the client {reason} (run 1 of 1)" in run.text
    assert not run.report.get("benchmarks")


@pytest.mark.parametrize(
    ("fault", "fragments"),
    [
        ("refuse", ["had a failed request", "HTTP 500", "out of blocks"]),
        ("error", ["had a failed request", "preempted"]),
        ("cut", ["had a failed request", "neither a `finish_reason` nor `[DONE]`"]),
        ("crash", ["the server exited with status 1 (before /health answered)", "no such model"]),
        ("die", ["run 1 of 1)"]),
    ],
)
def test_a_faulty_server_fails_the_benchmark(project, fault, fragments):
    configure_bench(project)
    write_benchmark(project, server_env_var=f"FAULT={fault}")

    run = project.run(code=1)

    assert run.outcomes == {BENCHMARK: "failed"}
    for fragment in fragments:
        assert fragment in run.text
    assert project.survivors() == []


def test_a_server_that_is_never_ready_is_killed_when_its_test_times_out(project):
    configure_bench(project)
    write_benchmark(project, server_env_var="FAULT=unready")

    assert project.run("--timeout", "2s", code=1).outcomes == {BENCHMARK: "timed_out"}
    assert project.survivors() == []


def test_a_misspelt_placeholder_starts_no_server(project):
    configure_bench(project, client=["client", "{promts}"])
    write_benchmark(project)

    run = project.run(code=1)

    assert "`{promts}` has no value" in run.text
    assert "`prompts`" in run.text
    assert project.trace() == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("server_configs:\n- name: s\n  client_configs:\n  - osl: 0\n", "a.yaml:4: osl: expected a whole number"),
        ("server_configs:\n- name: s\n  client_config: []\n", "a.yaml:2: expected `client_configs`"),
        ("server_configs:\n- client_configs:\n  - {}\n  - {}\n", "a.yaml:4: "),
        ("server_configs:\n- server_env_var: A\n  client_configs: [{}]\n", "a.yaml:2: server_env_var"),
    ],
)
def test_an_invalid_benchmark_file_fails_with_its_line(project, text, message):
    configure_bench(project)
    project.write("tests/a.yaml", text)

    assert message in project.run(code=1).text


def test_an_entry_names_a_whole_file_or_one_pair_of_server_and_client(project):
    write_benchmark(project)
    project.write("tests/b.yml", "server_configs: [{name: s, client_configs: [{name: c}, {name: d}]}]")
    project.listing(["a.yaml", "b.yml::s-d"], suite={"runner": "bench", "bench": {"server": SERVER}})

    plan = project.call("plan", "--json").stdout

    assert BENCHMARK in plan
    assert "b.yml::s-d" in plan
    assert "b.yml::s-c" not in plan


def test_invalid_bench_settings_are_refused(project):
    project.configure(suite={"runner": "bench"})
    assert "needs a server's command" in project.call("plan", code=2).text

    configure_bench(project, runs=0)
    assert "bench.runs: cannot be 0" in project.call("plan", code=2).text


def test_perf_load_runs_the_built_in_client_as_a_command(project):
    flags = "--prompts 8 --concurrency 4 --isl 20 --osl 4 --range-ratio 0.5 --model m".split()
    configure_bench(project, client=[BINARY, "perf", "load", "{url}/v1/", *flags])
    write_benchmark(project)

    project.run()

    requests = server_requests(project)
    assert len(requests) == 8
    assert requests[0]["model"] == "m"
    prompt_lengths = {len(request["prompt"]) for request in requests}
    assert len(prompt_lengths) > 1
    assert prompt_lengths <= set(range(10, 31))
    assert all(32 <= token < 94 for request in requests for token in request["prompt"])


def test_perf_load_prints_no_metrics_without_a_server(project):
    with refusing_url() as url:
        output = project.call("perf", "load", url, "--prompts", 2, code=1)

    assert "2 failed: " in output.stderr
    assert "TTFT" not in output.stdout
    assert "expected an address" in project.call("perf", "load", "no address", code=2).text


@pytest.mark.parametrize("isolate", [[], ["network", "pid"]])
def test_a_killed_run_leaves_neither_server_nor_client(project, isolate):
    project.configure(suite={"runner": "bench", "isolate": isolate, "bench": {"server": SERVER}})
    write_benchmark(project, {"osl": 100_000})
    process = project.spawn()
    eventually(lambda: server_requests(project))

    process.kill()

    eventually(lambda: not project.survivors())


def test_vllms_acceptance_length_is_read(project):
    lines = [f"{label}: 5" for label in LABELS] + ["Acceptance length:    2.50"]
    configure_bench(project, client=write_client(project, lines))
    write_benchmark(project, {"size": 1}, speculative_config={"decoding_type": "Eagle"})

    assert accepted_samples(project, project.run())["al"] == [2.5]


@pytest.mark.parametrize(("flags", "has_e2el"), [([], True), (["--percentile-metrics", "ttft,tpot,itl"], False)])
def test_vllms_client_is_asked_for_end_to_end_latency_unless_the_user_chose_its_metrics(project, flags, has_e2el):
    # Like the real client, this one prints only TTFT, TPOT and ITL by default.
    project.write_executable(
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
    write_benchmark(project)
    configure_bench(project, client=["bin/vllm", "bench", "serve", *flags])

    samples = accepted_samples(project, project.run())

    assert ("mean_e2el" in samples) == has_e2el
