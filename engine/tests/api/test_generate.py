"""The basics of /generate: lengths, defaults, and the order of outputs."""

import pytest
from harness import CONTEXT, content, prompt, prompts


@pytest.mark.parametrize("count", [1, 16, 200, 700])
def test_generates_as_many_tokens_as_asked(engine, count):
    output = engine.generate_one("Once upon a time", max_new_tokens=count)
    assert len(output["text"]) == len(output["logprobs"]) == count
    assert output["finish_reason"] == "length"
    assert output["text"].isascii()
    assert output["text"].isprintable()


def test_sampling_params_are_optional(engine):
    outputs = engine.post("/generate", text="hello")["outputs"]
    assert content(outputs) == content(engine.generate("hello", temperature=1, max_new_tokens=16, seed=0))


@pytest.mark.parametrize("text", ["héllo 世界 🙂", 'a\n"b"\t\\', "\0"], ids=["unicode", "escapes", "nul"])
def test_a_prompt_token_is_a_byte(engine, text):
    assert engine.generate_one(text)["prompt_tokens"] == len(text.encode())


def test_no_prompts_give_no_outputs(engine):
    assert engine.generate([]) == []


def test_outputs_are_grouped_by_prompt(engine):
    texts = prompts(5)
    separately = []
    for text in texts:
        separately += engine.generate(text, n=3)
    assert content(engine.generate(texts, n=3)) == content(separately)


def test_a_longer_limit_extends_the_same_text(engine):
    short = engine.generate_one("abc", max_new_tokens=100)["text"]
    long = engine.generate_one("abc", max_new_tokens=400)["text"]
    assert long.startswith(short)


@pytest.mark.parametrize("length", [1, 500, CONTEXT - 1])
def test_fills_the_context(engine, length):
    output = engine.generate_one(prompt(length), max_new_tokens=CONTEXT - length)
    assert output["prompt_tokens"] + len(output["text"]) == CONTEXT


@pytest.mark.parametrize("length", [40, 600])
def test_the_first_token_of_a_prompt_reaches_the_output(engine, length):
    texts = ["A" + prompt(length), "Z" + prompt(length)]
    first, second = engine.generate(texts, temperature=0, max_new_tokens=1)
    assert first["logprobs"] != second["logprobs"]
