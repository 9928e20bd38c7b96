"""Checks the engine's arithmetic against the reference model, and against itself on other code paths."""

import math
from collections import Counter

import pytest
import reference
from harness import content, prompt, prompts

TEXTS = {"one-byte": "A", "words": "The river is", "unicode": "naïve 世界"}


class TestAgainstReference:
    @pytest.mark.parametrize("name", TEXTS)
    def test_logprobs(self, engine, name):
        output = engine.generate_one(TEXTS[name], max_new_tokens=6)
        predictions = reference.predictions(TEXTS[name] + output["text"][:-1])[-6:]
        expected = [math.log(probabilities[token]) for probabilities, token in zip(predictions, output["text"])]
        assert output["logprobs"] == pytest.approx(expected, abs=1e-4)

    @pytest.mark.parametrize("seed", [0, 1])
    def test_greedy_text(self, engine, seed):
        engine.post("/update_weights", seed=seed)
        text = engine.generate_one("Go", temperature=0, max_new_tokens=12)["text"]
        predictions = reference.predictions("Go" + text, seed)[1:-1]
        likeliest = [max(probabilities, key=probabilities.get) for probabilities in predictions]
        assert text == "".join(likeliest)

    @pytest.mark.parametrize("temperature", [0.7, 1.0, 2.0])
    def test_sample_frequencies(self, engine, temperature):
        samples = 3000
        outputs = engine.generate("A", n=samples, temperature=temperature, max_new_tokens=1)
        counts = Counter(output["text"] for output in outputs)
        (probabilities,) = reference.predictions("A")
        weights = {token: probability ** (1 / temperature) for token, probability in probabilities.items()}
        expected = {token: samples * weight / sum(weights.values()) for token, weight in weights.items()}
        chi_squared = sum((counts[token] - count) ** 2 / count for token, count in expected.items())
        # With 94 degrees of freedom, chi-squared has a mean of 94 and a standard deviation of 14.
        assert chi_squared < 150


@pytest.mark.parametrize("length", [32, 256, 900])
def test_decode_agrees_with_prefill(engine, length):
    whole = engine.generate_one("Go", temperature=0, max_new_tokens=length + 8)
    resumed = engine.generate_one("Go" + whole["text"][:length], temperature=0, max_new_tokens=8)
    assert resumed["text"] == whole["text"][length:]
    assert resumed["logprobs"] == whole["logprobs"][length:]


def test_cuda_agrees_with_the_cpu(engine, launch):
    if engine.info()["device"] == "cpu":
        pytest.skip("the engine found no CUDA device, so it runs on the CPU")
    cpu = launch("--device", "cpu").ready()
    texts = [*prompts(7), prompt(600)]
    assert content(engine.generate(texts, max_new_tokens=64)) == content(cpu.generate(texts, max_new_tokens=64))
