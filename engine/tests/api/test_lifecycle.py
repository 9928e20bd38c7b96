"""Starting the server: readiness, the choice of device, and errors at start-up."""

import pytest
from harness import wait_for


def test_answers_503_while_loading(launch):
    server = launch("--warmup", 10**9)
    assert wait_for(server.health) == 503
    assert server.post("/generate", status=503, text="hi") == {"error": "loading"}


def test_is_ready_only_after_its_warmup(launch):
    assert launch("--warmup", 20).ready().replica()["counters"]["requests"] == 20


def test_says_which_device_it_uses(launch):
    server = launch("--device", "cpu").ready()
    assert server.info()["device"] == "cpu"
    wait_for(lambda: "ready on cpu" in server.log.read_text())


def test_falls_back_to_the_cpu_and_says_why(launch, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    server = launch().ready()
    assert server.info()["device"] == "cpu"
    assert "uses the CPU: " in server.log.read_text()


def test_cuda_without_a_device_is_an_error(launch, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    server = launch("--device", "cuda")
    assert server.process.wait(120) == 1
    assert "use --device cpu" in server.log.read_text()


def test_a_taken_port_is_an_error(launch):
    first = launch().ready()
    second = launch(port=first.port)
    assert second.process.wait(120) == 1
    assert f"cannot listen on 127.0.0.1:{first.port}" in second.log.read_text()


@pytest.mark.parametrize("flag", ["--tp", "--dp", "--max-batch"])
def test_zero_is_a_usage_error(launch, flag):
    server = launch(flag, 0)
    assert server.process.wait(120) == 2
    assert flag in server.log.read_text()
