"""The sampling parameters: seed, temperature, repetition penalty and stop words."""

from statistics import mean

import pytest
from harness import content, prompts

TEXT = "The weather today"


def test_greedy_ignores_the_seed(engine):
    first = engine.generate(TEXT, temperature=0, seed=1, max_new_tokens=64)
    second = engine.generate(TEXT, temperature=0, seed=2, max_new_tokens=64)
    assert content(first) == content(second)


def test_the_seed_decides_the_sample(engine):
    def sample(seed):
        return engine.generate_one(TEXT, seed=seed, max_new_tokens=64)["text"]

    first = sample(1)
    assert sample(1) == first
    assert sample(2) != first


@pytest.mark.parametrize("n", [2, 16, 64])
def test_n_samples_all_differ(engine, n):
    outputs = engine.generate(TEXT, n=n, max_new_tokens=32)
    assert len({output["text"] for output in outputs}) == n


def test_n_greedy_samples_are_equal(engine):
    outputs = content(engine.generate(TEXT, n=8, temperature=0))
    assert outputs == [outputs[0]] * 8


@pytest.mark.parametrize(("cold", "hot"), [(0, 0.5), (0.5, 1), (1, 4)])
def test_a_higher_temperature_picks_less_likely_tokens(engine, cold, hot):
    def likelihood(temperature):
        outputs = engine.generate(prompts(8), temperature=temperature, max_new_tokens=96)
        return mean(logprob for output in outputs for logprob in output["logprobs"])

    assert likelihood(cold) > likelihood(hot)


def test_a_very_high_temperature_reaches_every_character(engine):
    outputs = engine.generate("x", temperature=1000, n=24, max_new_tokens=64)
    all_text = "".join(output["text"] for output in outputs)
    printable_ascii = {chr(code) for code in range(32, 127)}
    assert set(all_text) == printable_ascii


class TestRepetitionPenalty:
    @pytest.mark.parametrize(("low", "high"), [(0.5, 1), (1, 1.3), (1.3, 10)])
    def test_a_higher_penalty_repeats_less(self, engine, low, high):
        def variety(penalty):
            outputs = engine.generate(prompts(8), temperature=0, repetition_penalty=penalty, max_new_tokens=48)
            return sum(len(set(output["text"])) for output in outputs)

        assert variety(low) < variety(high)

    def test_covers_the_prompt(self, engine):
        texts = prompts(32, 40)
        outputs = engine.generate(texts, temperature=0, repetition_penalty=100, max_new_tokens=8)
        for text, output in zip(texts, outputs):
            assert not set(text) & set(output["text"])


class TestStopWords:
    @pytest.fixture
    def text(self, engine):
        """The output when there is no stop word. The tests cut their stop words out of it."""
        return engine.generate_one(TEXT, max_new_tokens=120)["text"]

    @pytest.mark.parametrize(("start", "end"), [(0, 1), (20, 21), (50, 55), (115, 120)])
    def test_cuts_before_the_word(self, engine, text, start, end):
        word = text[start:end]
        output = engine.generate_one(TEXT, max_new_tokens=120, stop=word)
        assert output["text"] == text.partition(word)[0]
        assert output["finish_reason"] == "stop"
        assert len(output["logprobs"]) == len(output["text"] + word)

    def test_the_earliest_word_wins(self, engine, text):
        output = engine.generate_one(TEXT, max_new_tokens=120, stop=[text[80:85], text[30:35]])
        assert output["text"] == text[:30]

    def test_the_longer_of_two_endings_wins(self, engine, text):
        output = engine.generate_one(TEXT, max_new_tokens=120, stop=[text[30:35], text[25:35]])
        assert output["text"] == text[:25]

    def test_the_prompt_is_not_searched(self, engine, text):
        output = engine.generate_one(TEXT, max_new_tokens=120, stop=["weather", "today" + text[:2]])
        assert output["text"] == text
        assert output["finish_reason"] == "length"
