"""The prefix cache saves prefill work, stays within its size, and does not change results."""

import pytest
from harness import BLOCK, content, prompt


@pytest.mark.parametrize(("length", "cached"), [(16, 0), (17, 16), (64, 48), (300, 288), (900, 896)])
def test_a_repeated_prompt_is_not_prefilled_again(engine, length, cached):
    cold = engine.generate_one(prompt(length))
    with engine.counter_growth() as growth:
        warm = engine.generate_one(prompt(length))
    assert cold["cached_tokens"] == 0
    assert warm["cached_tokens"] == cached
    assert growth["prefill_tokens"] == length - cached
    assert content([warm]) == content([cold])


@pytest.mark.parametrize("position", [0, 15, 16, 250])
def test_a_hit_ends_at_the_first_difference(engine, position):
    text = prompt(320)
    changed = text[:position] + "#" + text[position + 1 :]
    cold = engine.generate(changed)
    engine.reset_cache()
    engine.generate_one(text)
    warm = engine.generate_one(changed)
    assert warm["cached_tokens"] == position // BLOCK * BLOCK
    assert content([warm]) == content(cold)


def test_questions_share_a_system_prompt(engine):
    system = prompt(512)
    engine.generate_one(system)
    outputs = engine.generate([f"{system} question {index}" for index in range(24)])
    assert [output["cached_tokens"] for output in outputs] == [512] * 24


def test_each_turn_of_a_conversation_reuses_the_last(engine):
    history = prompt(40)
    previous_length = 0
    for turn in range(12):
        output = engine.generate_one(history, max_new_tokens=32)
        assert output["cached_tokens"] == previous_length // BLOCK * BLOCK
        previous_length = len(history)
        history += output["text"] + prompt(20, turn)


def test_reset_empties_the_cache(engine):
    engine.generate_one(prompt(200))
    assert engine.replica()["cache_blocks"] == 12
    engine.reset_cache()
    assert engine.replica()["cache_blocks"] == 0
    assert engine.generate_one(prompt(200))["cached_tokens"] == 0


def test_a_full_cache_drops_the_least_recently_used(launch):
    server = launch("--cache-blocks", 8).ready()
    # Each prompt takes four blocks, so the cache holds two prompts.
    cached = [server.generate_one(letter * 65)["cached_tokens"] for letter in "abacab"]
    assert cached == [0, 0, 64, 0, 64, 0]


def test_the_cache_can_be_turned_off(launch):
    server = launch("--cache-blocks", 0).ready()
    assert [server.generate_one(prompt(100))["cached_tokens"] for _ in range(2)] == [0, 0]


@pytest.mark.soak
def test_the_cache_stays_within_its_size(engine):
    engine.generate([f"{index} {prompt(200, index)}" for index in range(60)], max_new_tokens=1)
    assert engine.replica()["cache_blocks"] == 512
