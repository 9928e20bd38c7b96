import pytest
from harness import BLOCK, content, prompt


@pytest.mark.parametrize(("length", "cached"), [(16, 0), (17, 16), (64, 48), (300, 288), (900, 896)])
def test_a_repeated_prompt_is_not_prefilled_again(engine, length, cached):
    cold = engine.one(prompt(length))
    with engine.counting() as grown:
        warm = engine.one(prompt(length))
    assert (cold["cached_tokens"], warm["cached_tokens"]) == (0, cached)
    assert grown["prefill_tokens"] == length - cached
    assert content([warm]) == content([cold])


@pytest.mark.parametrize("position", [0, 15, 16, 250])
def test_a_hit_ends_at_the_first_difference(engine, position):
    text = prompt(320)
    changed = text[:position] + "#" + text[position + 1 :]
    cold = engine.generate(changed)
    engine.reset()
    engine.one(text)
    warm = engine.one(changed)
    assert warm["cached_tokens"] == position // BLOCK * BLOCK
    assert content([warm]) == content(cold)


def test_questions_share_a_system_prompt(engine):
    system = prompt(512)
    engine.one(system)
    outputs = engine.generate([f"{system} question {index}" for index in range(24)])
    assert [output["cached_tokens"] for output in outputs] == [512] * 24


def test_each_turn_of_a_conversation_reuses_the_last(engine):
    history, seen = prompt(40), 0
    for turn in range(12):
        output = engine.one(history, max_new_tokens=32)
        assert output["cached_tokens"] == seen // BLOCK * BLOCK
        history, seen = history + output["text"] + prompt(20, turn), len(history)


def test_reset_empties_the_cache(engine):
    engine.one(prompt(200))
    assert engine.replica()["cache_blocks"] == 12
    engine.reset()
    assert engine.replica()["cache_blocks"] == 0
    assert engine.one(prompt(200))["cached_tokens"] == 0


def test_a_full_cache_drops_the_least_recently_used(launch):
    server = launch("--cache-blocks", 8).ready()
    a, b, c = (letter * 65 for letter in "abc")
    assert [server.one(text)["cached_tokens"] for text in (a, b, a, c, a, b)] == [0, 0, 64, 0, 64, 0]


def test_the_cache_can_be_turned_off(launch):
    server = launch("--cache-blocks", 0).ready()
    assert [server.one(prompt(100))["cached_tokens"] for _ in range(2)] == [0, 0]


@pytest.mark.soak
def test_the_cache_stays_within_its_size(engine):
    engine.generate([f"{index} {prompt(200, index)}" for index in range(60)], max_new_tokens=1)
    assert engine.replica()["cache_blocks"] == 512
