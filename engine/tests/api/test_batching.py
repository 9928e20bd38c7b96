"""Requests share batches, and sharing does not change their results."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import content, prompt, prompts, wait_for


@pytest.mark.parametrize("size", [2, 8, 33, 64])
def test_a_batch_equals_its_prompts_alone(engine, size):
    texts = prompts(size)
    together = engine.generate(texts)
    engine.reset_cache()
    assert content(together) == content(engine.generate_one(text) for text in texts)


@pytest.mark.parametrize("clients", [4, 16, 48])
def test_concurrent_clients_get_their_own_answers(engine, clients):
    def ask(index):
        return engine.generate_one(prompt(10 + index, index), seed=index, max_new_tokens=40 - index % 30)

    with ThreadPoolExecutor(clients) as pool:
        together = list(pool.map(ask, range(clients)))
    assert content(together) == content(map(ask, range(clients)))


@pytest.mark.parametrize(("size", "waves"), [(1, 1), (32, 1), (33, 2), (96, 3)])
def test_decode_steps_are_shared_up_to_the_batch_limit(engine, size, waves):
    with engine.counter_growth() as growth:
        engine.generate(["hi"] * size, max_new_tokens=21)
    # The first of the 21 tokens comes from prefill.
    assert growth["decode_steps"] == 20 * waves
    assert growth["decode_tokens"] == 20 * size


@pytest.mark.parametrize("length", [256, 257, 1000])
def test_a_long_prompt_is_prefilled_in_chunks(engine, length):
    with engine.counter_growth() as growth:
        engine.generate_one(prompt(length), max_new_tokens=1)
    assert growth["prefill_steps"] == math.ceil(length / 256)
    assert growth["prefill_tokens"] == length


def test_sequences_that_stop_early_leave_the_others_unchanged(engine):
    texts = prompts(40)
    params = {"stop": ["e", "7", "Q"], "max_new_tokens": 64}
    together = engine.generate(texts, **params)
    assert len({len(output["text"]) for output in together}) > 10
    assert content(together) == content(engine.generate_one(text, **params) for text in texts)


def test_a_short_request_overtakes_a_long_one(launch):
    server = launch("--max-batch", 256).ready()
    with ThreadPoolExecutor(1) as pool:
        # This request is far too long to finish during the test. Stopping the server aborts it.
        pool.submit(server.generate, "long", n=200, max_new_tokens=1000)
        try:
            wait_for(lambda: server.replica()["sequences"])
            assert len(server.generate_one("short", max_new_tokens=2)["text"]) == 2
            assert server.replica()["sequences"] == 200
        finally:
            server.stop()


@pytest.mark.parametrize(("batch", "tokens"), [(1, 1), (3, 7), (256, 4096)])
def test_scheduler_limits_do_not_change_results(engine, launch, batch, tokens):
    server = launch("--max-batch", batch, "--max-prefill-tokens", tokens).ready()
    texts = prompts(12, 50)
    assert content(server.generate(texts)) == content(engine.generate(texts))


@pytest.mark.soak
@pytest.mark.parametrize("clients", [8, 32])
def test_mixed_traffic_and_cache_resets(engine, clients):
    def ask(index):
        if index % 17 == 0:
            engine.reset_cache()
        # The requests repeat with a period of 24.
        text = prompt(20 + 7 * (index % 24), seed=index % 3)
        return engine.generate_one(text, max_new_tokens=4 + index % 24)

    expected = content(map(ask, range(24)))
    with ThreadPoolExecutor(clients) as pool:
        assert content(pool.map(ask, range(240))) == expected * 10
