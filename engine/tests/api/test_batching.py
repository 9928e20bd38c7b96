import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import content, prompt, prompts, wait_for


@pytest.mark.parametrize("size", [2, 8, 33, 64])
def test_a_batch_equals_its_prompts_alone(engine, size):
    texts = prompts(size)
    together = engine.generate(texts)
    engine.reset()
    assert content(together) == content(engine.one(text) for text in texts)


@pytest.mark.parametrize("clients", [4, 16, 48])
def test_concurrent_clients_get_their_own_answers(engine, clients):
    def ask(index):
        return engine.one(prompt(10 + index, index), seed=index, max_new_tokens=40 - index % 30)

    with ThreadPoolExecutor(clients) as pool:
        together = list(pool.map(ask, range(clients)))
    assert content(together) == content(map(ask, range(clients)))


@pytest.mark.parametrize(("size", "waves"), [(1, 1), (32, 1), (33, 2), (96, 3)])
def test_decode_steps_are_shared_up_to_the_batch_limit(engine, size, waves):
    with engine.counting() as grown:
        engine.generate(["hi"] * size, max_new_tokens=21)
    assert (grown["decode_steps"], grown["decode_tokens"]) == (20 * waves, 20 * size)


@pytest.mark.parametrize("length", [256, 257, 1000])
def test_a_long_prompt_is_prefilled_in_chunks(engine, length):
    with engine.counting() as grown:
        engine.one(prompt(length), max_new_tokens=1)
    assert (grown["prefill_steps"], grown["prefill_tokens"]) == (math.ceil(length / 256), length)


def test_sequences_that_stop_early_leave_the_others_unchanged(engine):
    texts, params = prompts(40), {"stop": ["e", "7", "Q"], "max_new_tokens": 64}
    together = engine.generate(texts, **params)
    assert len({len(output["text"]) for output in together}) > 10
    assert content(together) == content(engine.one(text, **params) for text in texts)


def test_a_short_request_overtakes_a_long_one(launch):
    server = launch("--max-batch", 256).ready()
    with ThreadPoolExecutor(1) as pool:
        # Far more work than the test waits for: it ends with the server.
        pool.submit(server.generate, "long", n=200, max_new_tokens=1000)
        try:
            wait_for(lambda: server.replica()["sequences"])
            assert len(server.one("short", max_new_tokens=2)["text"]) == 2
            assert server.replica()["sequences"] == 200
        finally:
            server.stop()


@pytest.mark.parametrize(("batch", "tokens"), [(1, 1), (3, 7), (256, 4096)])
def test_scheduler_limits_do_not_change_results(engine, launch, batch, tokens):
    server = launch("--max-batch", batch, "--max-prefill-tokens", tokens).ready()
    assert content(server.generate(prompts(12, 50))) == content(engine.generate(prompts(12, 50)))


@pytest.mark.soak
@pytest.mark.parametrize("clients", [8, 32])
def test_mixed_traffic_and_cache_resets(engine, clients):
    def ask(index):
        if index % 17 == 0:
            engine.reset()
        return engine.one(prompt(20 + 7 * (index % 24), index % 3), max_new_tokens=4 + index % 24)

    expected = content(map(ask, range(24)))
    with ThreadPoolExecutor(clients) as pool:
        assert content(pool.map(ask, range(240))) == expected * 10
