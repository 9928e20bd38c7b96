"""Tensor parallelism (--tp) and data parallelism (--dp), and the lifetime of their worker processes."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import content, is_running, proc_stat, prompt, prompts, wait_for, wait_until_exited


def layouts(*pairs):
    """Parametrizes `flags` with the server's flags for each pair of (tp, dp)."""
    cases = [pytest.param(("--tp", tp, "--dp", dp), id=f"tp{tp}-dp{dp}") for tp, dp in pairs]
    return pytest.mark.parametrize("flags", cases)


def parent_pid(pid):
    return int(proc_stat(pid)[1])


def cpu_ticks(pid):
    user_ticks, system_ticks = proc_stat(pid)[11:13]
    return int(user_ticks) + int(system_ticks)


@layouts((2, 1), (3, 1), (4, 1), (1, 2), (1, 4), (2, 2))
def test_results_equal_those_of_one_worker(engine, launch, flags):
    server = launch(*flags).ready()
    texts = [*prompts(6), prompt(300)]
    for params in ({"temperature": 0}, {"n": 2, "seed": 5, "repetition_penalty": 1.2, "stop": "e"}):
        assert content(server.generate(texts, **params)) == content(engine.generate(texts, **params))


@layouts((2, 1), (1, 2), (2, 2))
def test_new_weights_reach_every_worker(engine, launch, flags):
    server = launch(*flags).ready()
    server.generate(prompts(4))
    server.post("/update_weights", seed=3)
    engine.post("/update_weights", seed=3)
    assert content(server.generate(prompts(4))) == content(engine.generate(prompts(4)))


@layouts((2, 1), (1, 2))
def test_every_worker_is_a_child_that_computes(launch, flags):
    server = launch(*flags).ready()
    workers = server.worker_pids()
    assert [parent_pid(pid) for pid in workers] == [server.process.pid] * 2
    ticks_before = {pid: cpu_ticks(pid) for pid in workers}

    def generate_and_see_all_workers_compute():
        assert server.generate(prompts(16), n=2)
        return all(cpu_ticks(pid) > ticks_before[pid] for pid in workers)

    wait_for(generate_and_see_all_workers_compute)


@pytest.mark.parametrize(("count", "sizes"), [(1, [1, 0, 0, 0]), (4, [1, 1, 1, 1]), (10, [3, 3, 2, 2])], ids=str)
def test_prompts_are_spread_in_contiguous_chunks(launch, count, sizes):
    server = launch("--dp", 4, "--warmup", 0).ready()
    outputs = server.generate(["ab"] * count, n=2)
    expected_ranks = []
    for rank, size in enumerate(sizes):
        expected_ranks += [rank] * (2 * size)
    assert [output["dp_rank"] for output in outputs] == expected_ranks
    # Each prompt has two tokens, and is prefilled once for each of its two samples.
    prefilled = [replica["counters"]["prefill_tokens"] for replica in server.info()["replicas"]]
    assert prefilled == [4 * size for size in sizes]


def test_concurrent_clients_share_the_replicas(engine, launch):
    server = launch("--dp", 2).ready()

    def ask(client, index):
        return content(client.generate(prompts(1 + index % 4), seed=index, max_new_tokens=40 - 2 * index))

    with ThreadPoolExecutor(16) as pool:
        concurrent = list(pool.map(ask, [server] * 16, range(16)))
    assert concurrent == [ask(engine, index) for index in range(16)]


def test_each_replica_has_its_own_cache_and_all_are_reset(launch):
    server = launch("--dp", 2).ready()

    def cached(count):
        return [output["cached_tokens"] for output in server.generate([prompt(40)] * count)]

    assert cached(1) == [0]
    assert cached(2) == [32, 0]
    assert cached(2) == [32, 32]
    server.reset_cache()
    assert cached(2) == [0, 0]


def test_each_replica_writes_its_own_trace(launch, artifacts):
    server = launch("--dp", 2).ready()
    server.post("/start_profile", output_dir=str(artifacts), profile_id="run", profile_stages=["decode"])
    server.generate(prompts(2))
    server.post("/stop_profile")
    assert {path.name for path in artifacts.glob("*.json")} == {f"run-dp{rank}-decode.trace.json" for rank in (0, 1)}


@layouts((2, 1), (1, 2), (2, 2))
def test_workers_end_with_a_killed_server(launch, flags):
    server = launch(*flags).ready()
    workers = server.worker_pids()
    assert workers
    assert all(is_running(pid) for pid in workers)
    server.process.kill()
    wait_until_exited(workers)


@layouts((2, 1), (1, 2), (2, 2))
def test_the_server_ends_with_a_killed_worker(launch, flags):
    server = launch(*flags).ready()
    workers = server.worker_pids()
    victim = server.info()["replicas"][-1]["shards"][-1]["pid"]
    os.kill(victim, signal.SIGKILL)
    assert server.process.wait(120) == 1
    assert f"worker {victim} ended" in server.log.read_text()
    wait_until_exited(workers)
