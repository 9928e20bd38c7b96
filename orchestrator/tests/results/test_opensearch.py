"""Uploads, and baselines from them. `server` is the real one in CI_RUN_TEST_OPENSEARCH, if that is set."""

import base64
import json
import os
import socket
import urllib.request
import uuid

import pytest
from search_server import StandIn

BENCHMARK = """
    import os, pathlib, shutil
    def test_plain(): pass
    def test_step(): shutil.copy("../cases", pathlib.Path(os.environ["CI_RUN_ARTIFACTS"], "metrics.json"))
"""
STEP = "test_a.py::test_step"
MERGED = ("--branch", "main", "--post-merge")


class Site:
    def __init__(self, project, url):
        self.project, self.url, self.index = project, url, f"test-{uuid.uuid4()}"
        project.env = {name: value for name, value in project.env.items() if not name.lower().endswith("_proxy")}
        project.write("tests/test_a.py", BENCHMARK)
        self.configure()

    def configure(self, stage=(), perf=(), **keys):
        opensearch = {"url": self.url, "index": self.index, **keys}
        perf = {"tests": [STEP], "samples": 1, "opensearch": opensearch, **dict(perf)}
        self.project.configure(stage=stage, perf=perf)

    def run(self, value, *args, cases=1, **how):
        metrics = {"p99.9 (ms)": {"better": "lower", "unit": "ms", "samples": [value]}}
        self.project.write("cases", json.dumps({"version": 1, "cases": {f'"é" {n}': metrics for n in range(cases)}}))
        return self.project.run(*args, **how)

    def upload(self, said, *args, **how):
        return self.project.call("perf", "upload", said.folder, *args, **how).text

    def ask(self, method, route, body):
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{self.url}/{self.index}{route}", json.dumps(body).encode(), headers)
        request.method = method
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as answer:
            return json.load(answer)

    def documents(self):
        return [hit["_source"] for hit in self.ask("POST", "/_search", {"size": 5000})["hits"]["hits"]]


def bases(said):
    return [one["base"] and one["base"]["mean"] for one in said.report["benchmarks"][0]["comparisons"]]


@pytest.fixture
def stand_in():
    made = StandIn()
    yield made
    made.stop()


@pytest.fixture
def server(project, stand_in):
    return Site(project, os.environ.get("CI_RUN_TEST_OPENSEARCH", stand_in.url))


@pytest.fixture
def faulty(project, stand_in):
    return Site(project, stand_in.url)


def test_only_accepting_moves_the_baseline_and_nothing_is_added_twice(server):
    first = server.run(10)
    assert first.faults == ["no-baseline"]
    assert "1 of them new" in server.upload(first, *MERGED)
    assert "0 of them new" in server.upload(first, "--accept")
    slow = server.run(13, code=1)
    assert "REGRESSION DETECTED" in slow.stdout and bases(slow) == [10]
    server.upload(slow, "--accept")
    server.upload(first, *MERGED)
    later = server.run(13.5)
    server.upload(later, *MERGED)
    server.upload(later, "--accept", "--branch", "release")
    assert bases(later) == bases(server.run(13)) == [13]
    server.upload(first, "--accept")
    assert bases(server.run(10)) == [10]
    assert sorted(one["mean"]["p99_9__ms_"] for one in server.documents()) == [10, 13, 13.5, 13.5]
    assert "perf upload" in server.project.call("perf", "accept", first.folder, code=2).stderr


def test_post_merge_follows_only_green_results_of_the_branch(server):
    server.configure(baseline="post_merge", perf={"soft": True})
    server.upload(server.run(10), *MERGED)
    server.upload(server.run(8), *MERGED)
    other = server.run(7)
    server.upload(other, "--branch", "main")
    server.upload(other, "--branch", "release", "--post-merge")
    server.upload(server.run(20), *MERGED)
    server.project.write("tests/test_b.py", "def test_red(): assert False\n")
    server.upload(server.run(6, code=1), *MERGED)
    server.project.write("tests/test_b.py", "")
    server.project.commit("cases")
    dirty = server.run(5)
    server.upload(dirty, *MERGED)
    assert dirty.report["dirty"] and bases(server.run(8)) == [8]


def test_small_slowdowns_after_merges_do_not_add_up_unnoticed(server):
    server.configure(baseline="post_merge")
    server.upload(server.run(10), *MERGED)
    slower = server.run(10.8)
    server.upload(slower, *MERGED)
    assert bases(server.run(11.6, code=1)) == [10]
    server.upload(slower, *MERGED, "--accept")
    assert bases(server.run(11.6)) == [10.8]


def test_every_page_is_read_and_a_dropped_case_goes_with_the_next_accept(server):
    assert "450 of them new" in server.upload(server.run(10, cases=450), "--accept")
    fewer = server.run(10, cases=2, code=1)
    assert bases(fewer) == [10] * 450
    server.upload(fewer, "--accept")
    assert bases(server.run(10, cases=2)) == [10, 10]


def test_a_degraded_pipeline_is_not_stored_under_its_gpu(server):
    server.configure(stage={"gpu": "B200"})
    server.upload(server.run(10, "--simulate-gpus", "B200:1", verb="pipeline"), "--accept")
    [document] = server.documents()
    assert document["hardware"].startswith("cpu-") and (document["stage"], document["test"]) == ("Unit-1", STEP)


def test_an_index_of_something_else_is_refused(server):
    said = server.run(10)
    server.ask("PUT", "", {"mappings": {"properties": {"hardware": {"type": "text"}}}})
    assert "did not create" in server.upload(said, code=2) and "did not create" in server.run(10, code=2).text


def test_a_refused_record_is_named_and_holds_back_no_other(server, stand_in):
    said = server.run(10, cases=2)
    server.upload(said, "--branch", "old")
    # A real server refuses a term of over 32766 bytes.
    long = "x" * 40000
    stand_in.refusals[f"{STEP} / {long}"] = [400]
    report = said.folder / "report.json"
    report.write_text(report.read_text().replace('\\"é\\" 0', long))
    text = server.upload(said, code=3)
    assert "refused 1 of 2" in text and STEP in text and "status 400" in text and len(server.documents()) == 3


def test_a_busy_server_is_asked_again_for_those_records_only(faulty, stand_in):
    said = faulty.run(10, cases=3)
    stand_in.refusals = {f'{STEP} / "é" 0': [429, 503], f'{STEP} / "é" 1': [429] * 4}
    assert "refused 1 of 3" in faulty.upload(said, code=3) and len(stand_in.documents) == 2
    assert "1 of them new" in faulty.upload(said) and len(stand_in.documents) == 3


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda answer: (200, {**answer, "timed_out": True}), "cut short"),
        (lambda answer: (200, {**answer, "_shards": {"total": 2, "successful": 1}}), "1 of 2 shards"),
        (lambda answer: (200, {**answer, "aggregations": {}}), "cannot be read"),
        (lambda answer: (200, "<html>Sign in</html>"), "not JSON"),
        (lambda answer: (404, {"error": {"type": "index_not_found_exception"}}), "status 404"),
    ],
)
def test_a_spoiled_later_page_is_a_machine_fault(faulty, stand_in, spoil, words):
    faulty.upload(faulty.run(10), "--accept")
    faulty.configure(perf={"soft": True})
    stand_in.spoil = lambda search, answer: (
        spoil(answer) if "after" in search["aggs"]["cases"]["composite"] else (200, answer)
    )
    assert words in faulty.run(10, code=3).text and faulty.project.started() == []


def test_an_outage_stops_only_what_needs_the_server(faulty, stand_in):
    said = faulty.run(10)
    stand_in.answer = lambda *_: (503, "")
    assert "status 503" in faulty.upload(said, code=3)
    stand_in.stop()
    assert faulty.url in faulty.run(10, code=3).text
    faulty.configure(perf={"tests": []})
    undeclared = faulty.run(10, code=1)
    assert "perf.tests" in undeclared.rows[STEP]["reason"] and undeclared.report["totals"]["passed"] == 1
    faulty.configure(baseline="files")
    faulty.project.call("perf", "accept", said.folder)
    assert bases(faulty.run(10)) == [10]


def test_credentials_come_from_variables_and_reach_no_file(faulty, stand_in):
    env, encoded = faulty.project.env, base64.b64encode(b"ci:hunter2").decode()
    stand_in.authorization = f"Basic {encoded}"
    assert "CI_RUN_OPENSEARCH_USER" in faulty.run(10, code=3).text
    env.update(CI_RUN_OPENSEARCH_USER="ci", CI_RUN_OPENSEARCH_TOKEN="")
    assert "set both" in faulty.run(10, code=2).text
    env.update(CI_RUN_OPENSEARCH_PASSWORD="hunter2\n")
    stand_in.requests.clear()
    for trusted in "", "https://search.example.com":
        env.update(CI_RUN_OPENSEARCH_URL=trusted)
        assert "CI_RUN_OPENSEARCH_URL" in faulty.run(10, code=2).text and stand_in.requests == []
    env.update(CI_RUN_OPENSEARCH_URL=f"{faulty.url}/")
    said = faulty.run(10)
    written = said.text + "".join(file.read_text() for file in said.folder.rglob("*") if file.is_file())
    assert "hunter2" not in written and encoded not in written
    stand_in.authorization = "Bearer abc"
    env.update(CI_RUN_OPENSEARCH_USER="", CI_RUN_OPENSEARCH_PASSWORD="", CI_RUN_OPENSEARCH_TOKEN="abc")
    assert "1 of them new" in faulty.upload(said)


def test_wrong_settings_are_named_before_any_request(faulty, stand_in):
    wrong = [("url", faulty.url.replace("//", "//ci:x@")), ("url", faulty.url[7:]), ("index", "Perf*"), ("branch", "")]
    for key, value in wrong:
        faulty.configure(**{key: value})
        assert f"perf.opensearch.{key}" in faulty.run(10, code=2).stderr
    faulty.project.configure()
    assert "names no OpenSearch" in faulty.project.call("perf", "upload", ".", code=2).stderr
    assert stand_in.requests == []


def test_a_cancel_does_not_wait_for_a_silent_server(project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        Site(project, f"http://127.0.0.1:{silent.getsockname()[1]}")
        silent.settimeout(30)
        running = project.spawn("--out", "out")
        with silent.accept()[0]:
            running.terminate()
            assert running.wait(10) == 143
    assert json.loads((project.root / "out/report.json").read_text())["verdict"] == "cancelled"
