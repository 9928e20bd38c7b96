"""The OpenAI-style completions route, with whole and streamed responses."""

import http.client
import json

import pytest
from harness import prompt, prompts

PATH = "/v1/completions"


def texts(chunks):
    """Returns the complete text of each choice, in the order of their indexes."""
    joined = {}
    for chunk in chunks:
        for choice in chunk["choices"]:
            index = choice["index"]
            joined[index] = joined.get(index, "") + choice["text"]
    return [joined[index] for index in range(len(joined))]


def test_a_whole_answer_equals_generate(engine):
    answer = engine.post(PATH, model="any", prompt=["ab", "cde"], max_tokens=5, n=2, seed=3)
    outputs = engine.generate(["ab", "cde"], max_new_tokens=5, n=2, seed=3)
    assert texts([answer]) == [output["text"] for output in outputs]
    assert answer["usage"] == {"prompt_tokens": 5, "completion_tokens": 20, "total_tokens": 25}
    assert answer["object"] == "text_completion"
    assert answer["model"] == "any"


def test_a_stream_has_an_event_for_each_token_and_then_the_usage(engine):
    *chunks, last = engine.stream(prompt="abc", max_tokens=6, ignore_eos=True, stream_options={"include_usage": True})
    choices = [chunk["choices"][0] for chunk in chunks]
    expected_text = engine.generate_one("abc", max_new_tokens=6)["text"]
    assert [choice["text"] for choice in choices] == list(expected_text)
    assert [choice["finish_reason"] for choice in choices] == [None] * 5 + ["length"]
    assert last["choices"] == []
    assert last["usage"]["completion_tokens"] == 6
    assert {chunk["id"] for chunk in chunks} == {last["id"]}


def test_usage_comes_only_when_asked_for(engine):
    assert [chunk["usage"] for chunk in engine.stream(prompt="abc", max_tokens=2)] == [None, None]


def test_tokens_arrive_before_the_end_and_a_client_may_leave(engine):
    stream = engine.stream(prompt="a", max_tokens=100, n=2)
    next(stream)
    assert engine.replica()["sequences"] == 2
    stream.close()
    engine.reset_cache()
    assert engine.replica()["sequences"] == 0


def test_token_ids_are_bytes(engine):
    assert texts(engine.stream(prompt=list(b"abc"))) == texts(engine.stream(prompt="abc"))
    assert len(texts(engine.stream(prompt=[[255, 0], [128]]))) == 2


def test_no_part_of_a_stop_word_is_streamed(engine):
    text = engine.generate_one("abc", max_new_tokens=20)["text"]
    stop_word = text[10:14]
    # The model never writes a newline, so the start of this word is held back and then released.
    near_miss = text[2:4] + "\n"
    streamed = texts(engine.stream(prompt="abc", max_tokens=20, stop=[stop_word, near_miss]))
    assert streamed == [text[: text.index(stop_word)]]


def test_null_and_unknown_fields_change_nothing(engine):
    extras = {"stop": None, "max_tokens": None, "logprobs": None, "top_p": 1}
    assert texts(engine.stream(prompt="abc", **extras)) == [engine.generate_one("abc")["text"]]


def test_a_connection_outlives_a_stream(engine):
    connection = http.client.HTTPConnection(engine.url.removeprefix("http://"), timeout=60)
    for _ in range(2):
        connection.request("POST", PATH, json.dumps({"prompt": "a", "stream": True}))
        assert connection.getresponse().read().endswith(b"data: [DONE]\n\n")
    connection.close()


def test_replicas_stream_into_one_response(launch):
    server = launch("--dp", 2).ready()
    batch = prompts(3, 8)
    assert texts(server.stream(prompt=batch, n=2)) == [output["text"] for output in server.generate(batch, n=2)]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({}, "prompt"),
        ({"prompt": ""}, "empty prompt"),
        ({"prompt": [256]}, "0 to 255"),
        ({"prompt": "a", "max_tokens": 0}, "max_tokens must be"),
        ({"prompt": prompt(1020)}, "exceeds the context"),
    ],
    ids=["none", "empty", "id", "zero", "long"],
)
def test_a_bad_request_is_refused_before_the_stream(engine, body, message):
    assert message in engine.post(PATH, status=400, stream=True, **body)["error"]
