"""/update_weights replaces the model, and nothing computed with the old weights is reused."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import content, prompt, prompts, wait_for


def test_new_weights_change_results_and_old_ones_restore_them(engine):
    before = content(engine.generate(prompts(8)))
    engine.post("/update_weights", seed=1)
    after = content(engine.generate(prompts(8)))
    assert all(old != new for old, new in zip(before, after))
    engine.post("/update_weights", seed=0)
    assert content(engine.generate(prompts(8))) == before


@pytest.mark.parametrize("seed", [7, 2**64 - 1])
def test_an_update_equals_a_fresh_start(engine, launch, seed):
    texts = prompts(8, 60)
    engine.generate(texts)
    engine.post("/update_weights", seed=seed)
    assert engine.replica()["seed"] == seed
    fresh = launch("--seed", seed).ready()
    assert engine.generate(texts) == fresh.generate(texts)


def test_an_update_empties_the_prefix_cache(engine):
    engine.generate_one(prompt(200))
    engine.post("/update_weights", seed=1)
    assert engine.generate_one(prompt(200))["cached_tokens"] == 0


def test_a_running_request_finishes_on_the_old_weights(engine):
    expected = engine.generate(prompts(6), max_new_tokens=200)
    requests_before = engine.replica()["counters"]["requests"]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(engine.generate, prompts(6), max_new_tokens=200)
        wait_for(lambda: engine.replica()["counters"]["requests"] > requests_before)
        engine.post("/update_weights", seed=1)
        assert content(running.result()) == content(expected)


@pytest.mark.parametrize("body", [{}, {"seed": -1}, {"seed": 1, "path": "x"}], ids=["empty", "negative", "unknown"])
def test_a_bad_update_keeps_the_weights(engine, body):
    engine.post("/update_weights", status=400, **body)
    assert engine.replica()["seed"] == 0


@pytest.mark.soak
def test_many_updates_leave_no_trace(engine):
    def rollout(seed):
        engine.post("/update_weights", seed=seed)
        return engine.generate(prompts(4, 40))

    forwards = [rollout(seed) for seed in range(20)]
    backwards = [rollout(seed) for seed in reversed(range(20))]
    assert backwards == forwards[::-1]
