import math
from collections import Counter

import pytest
import reference
from harness import content, prompt, prompts

TEXTS = {"one-byte": "A", "words": "The river is", "unicode": "naïve 世界"}


class TestAgainstReference:
    @pytest.mark.parametrize("name", TEXTS)
    def test_logprobs(self, engine, name):
        output = engine.one(TEXTS[name], max_new_tokens=6)
        predictions = reference.predictions(TEXTS[name] + output["text"][:-1])[-6:]
        expected = [math.log(odds[token]) for odds, token in zip(predictions, output["text"])]
        assert output["logprobs"] == pytest.approx(expected, abs=1e-4)

    @pytest.mark.parametrize("seed", [0, 1])
    def test_greedy_text(self, engine, seed):
        engine.post("/update_weights", seed=seed)
        text = engine.one("Go", temperature=0, max_new_tokens=12)["text"]
        assert text == "".join(max(odds, key=odds.get) for odds in reference.predictions("Go" + text, seed)[1:-1])

    @pytest.mark.parametrize("temperature", [0.7, 1.0, 2.0])
    def test_sample_frequencies(self, engine, temperature):
        n = 3000
        counts = Counter(o["text"] for o in engine.generate("A", n=n, temperature=temperature, max_new_tokens=1))
        odds = {token: p ** (1 / temperature) for token, p in reference.predictions("A")[0].items()}
        expected = {token: n * weight / sum(odds.values()) for token, weight in odds.items()}
        # Chi-squared with 94 degrees of freedom has mean 94 and deviation 14.
        assert sum((counts[token] - count) ** 2 / count for token, count in expected.items()) < 150


@pytest.mark.parametrize("length", [32, 256, 900])
def test_decode_agrees_with_prefill(engine, length):
    whole = engine.one("Go", temperature=0, max_new_tokens=length + 8)
    resumed = engine.one("Go" + whole["text"][:length], temperature=0, max_new_tokens=8)
    assert (resumed["text"], resumed["logprobs"]) == (whole["text"][length:], whole["logprobs"][length:])


def test_cuda_agrees_with_the_cpu(engine, launch):
    if engine.info()["device"] == "cpu":
        pytest.skip("the engine found no CUDA device, so it runs on the CPU")
    cpu = launch("--device", "cpu").ready()
    texts = [*prompts(7), prompt(600)]
    assert content(engine.generate(texts, max_new_tokens=64)) == content(cpu.generate(texts, max_new_tokens=64))
