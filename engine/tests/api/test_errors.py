"""Invalid requests are refused, with a message that names the cause."""

import pytest
from harness import CONTEXT, prompt


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("temperature", -1),
        ("max_new_tokens", 0),
        ("max_new_tokens", 2**64 - 1),
        ("n", 0),
        ("n", 4097),
        ("repetition_penalty", 0),
        ("stop", ""),
        ("temprature", 1),
    ],
)
def test_a_bad_parameter_is_named(engine, name, value):
    error = engine.post("/generate", status=400, text="hi", sampling_params={name: value})["error"]
    assert name in error.replace("`", " ").split()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(b"", "missing field `text`", id="empty"),
        pytest.param(b'{"text": "a"', "line 1 column", id="cut"),
        pytest.param(b'{"text": 5}', "a string or a list of strings", id="number"),
        pytest.param(b'{"text": ["a", ""]}', "empty prompt", id="empty-prompt"),
    ],
)
def test_a_bad_body_is_refused_with_its_cause(engine, body, cause):
    status, answer = engine.request("POST", "/generate", body)
    assert status == 400
    assert cause in answer["error"]


def test_one_overlong_prompt_refuses_the_request_before_any_work(engine):
    with engine.counter_growth() as growth:
        answer = engine.post("/generate", status=400, text=["hi", prompt(CONTEXT - 15)])
    assert f"context of {CONTEXT}" in answer["error"]
    assert growth["prefill_tokens"] == 0


def test_an_oversized_body_is_refused(engine):
    body_limit = 8 * 2**20
    status, _ = engine.request("POST", "/generate", b" " * (body_limit + 1))
    assert status == 413


@pytest.mark.parametrize(("method", "path"), [("GET", "/generate"), ("POST", "/nowhere")])
def test_an_unknown_route_is_404(engine, method, path):
    assert engine.request(method, path) == (404, {"error": f"no route for {method} {path}"})
