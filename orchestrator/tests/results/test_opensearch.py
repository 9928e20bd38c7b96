"""Uploads of benchmark results to OpenSearch, and baselines that are read from there.

Tests with the `index` fixture use the real server at the URL in CI_RUN_TEST_OPENSEARCH, if that is set.
"""

import base64
import json
import os
import signal
import socket
import ssl
import subprocess
import urllib.request
import uuid

import pytest
from opensearch_stand_in import OpenSearchStandIn
from scratch import files_holding, results_in
from scripts import traced_script

# The runner plays no part here, and a script starts much faster than pytest.
BENCHMARK = traced_script('shutil.copy("../cases", os.environ["CI_RUN_ARTIFACTS"] + "/metrics.json")')
STEP = "test_step.py"
POST_MERGE = ("--branch", "main", "--post-merge")


class Index:
    """A new index on the server at `url`, and a project with one benchmark whose results go there."""

    def __init__(self, project, url):
        self.project = project
        self.url = url
        self.name = f"test-{uuid.uuid4()}"
        project.remove_proxy_variables()
        project.write("tests/test_plain.py", traced_script("pass"))
        project.write(f"tests/{STEP}", BENCHMARK)
        self.configure()

    def configure(self, stage=(), perf=(), **opensearch_settings):
        opensearch = {"url": self.url, "index": self.name, **opensearch_settings}
        perf = {"tests": [STEP], "samples": 1, "opensearch": opensearch, **dict(perf)}
        self.project.configure(suite={"runner": "script"}, stage=stage, perf=perf)

    def run(self, value, *args, cases=1, **options):
        """Runs the benchmark, which reports this value for each of its cases. Their names need escaping."""
        metrics = {"p99.9 (ms)": {"better": "lower", "unit": "ms", "samples": [value]}}
        report = {"version": 1, "cases": {f'"é" {number}': metrics for number in range(cases)}}
        self.project.write("cases", json.dumps(report))
        return self.project.run(*args, **options)

    def upload(self, run, *args, **options):
        """Returns the output of `perf upload`."""
        return self.project.call("perf", "upload", run.folder, *args, **options).text

    def request(self, method, route, body):
        url = f"{self.url}/{self.name}{route}"
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(url, json.dumps(body).encode(), headers, method=method)
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(request, timeout=30) as response:
            return json.load(response)

    def documents(self):
        hits = self.request("POST", "/_search", {"size": 5000})["hits"]["hits"]
        return [hit["_source"] for hit in hits]


def baselines(run):
    """The mean of the baseline with which each case of the run was compared."""
    return [comparison["base"]["mean"] for comparison in run.report["benchmarks"][0]["comparisons"]]


@pytest.fixture
def stand_in():
    server = OpenSearchStandIn()
    yield server
    server.stop()


@pytest.fixture
def index(project, stand_in):
    return Index(project, os.environ.get("CI_RUN_TEST_OPENSEARCH", stand_in.url))


@pytest.fixture
def stand_in_index(project, stand_in):
    """An index that is always on the stand-in, for tests that make the server misbehave."""
    return Index(project, stand_in.url)


def test_only_accepting_moves_the_baseline_and_no_result_is_added_twice(project, index):
    first = index.run(10)
    assert first.faults == ["no-baseline"]
    assert "1 of them new" in index.upload(first, *POST_MERGE)
    assert "0 of them new" in index.upload(first, "--accept")

    slow = index.run(13, code=1)
    assert "REGRESSION DETECTED" in slow.stdout
    assert baselines(slow) == [10]

    # After the slow run is accepted, neither plain uploads nor an accept on another branch move the baseline.
    index.upload(slow, "--accept")
    index.upload(first, *POST_MERGE)
    later = index.run(13.5)
    index.upload(later, *POST_MERGE)
    index.upload(later, "--accept", "--branch", "release")
    assert baselines(later) == [13]
    assert baselines(index.run(13)) == [13]

    # An old run can be accepted again.
    index.upload(first, "--accept")
    assert baselines(index.run(10)) == [10]

    assert sorted(document["mean"]["p99_9__ms_"] for document in index.documents()) == [10, 13, 13.5, 13.5]
    assert "perf upload" in project.call("perf", "accept", first.folder, code=2).stderr


def test_a_post_merge_baseline_follows_only_clean_green_post_merge_results_of_its_branch(project, index):
    index.configure(baseline="post_merge", perf={"soft": True})
    index.upload(index.run(10), *POST_MERGE)
    index.upload(index.run(8), *POST_MERGE)

    # These are not post-merge, on another branch, a regression, red, and dirty. None of them may become the baseline.
    faster = index.run(7)
    index.upload(faster, "--branch", "main")
    index.upload(faster, "--branch", "release", "--post-merge")
    index.upload(index.run(20), *POST_MERGE)
    project.write("tests/test_b.py", traced_script("assert False"))
    index.upload(index.run(6, code=1), *POST_MERGE)
    project.remove("tests/test_b.py")
    project.commit("cases")
    dirty = index.run(5)
    assert dirty.report["dirty"]
    index.upload(dirty, *POST_MERGE)

    assert baselines(index.run(8)) == [8]


def test_small_slowdowns_after_merges_do_not_add_up_unnoticed(index):
    index.configure(baseline="post_merge")
    index.upload(index.run(10), *POST_MERGE)
    slightly_slower = index.run(10.8)

    index.upload(slightly_slower, *POST_MERGE)
    assert baselines(index.run(11.6, code=1)) == [10]

    index.upload(slightly_slower, *POST_MERGE, "--accept")
    assert baselines(index.run(11.6)) == [10.8]


def test_every_page_of_baselines_is_read_and_the_next_accept_removes_dropped_cases(index):
    assert "450 of them new" in index.upload(index.run(10, cases=450), "--accept")

    fewer_cases = index.run(10, cases=2, code=1)
    assert baselines(fewer_cases) == [10] * 450

    index.upload(fewer_cases, "--accept")
    assert baselines(index.run(10, cases=2)) == [10, 10]


def test_a_degraded_pipeline_is_not_stored_under_its_gpu(index):
    index.configure(stage={"gpu": "B200"})

    index.upload(index.run(10, "--simulate-gpus", "B200:1", verb="pipeline"), "--accept")

    [document] = index.documents()
    assert document["hardware"].startswith("cpu-")
    assert document["stage"] == "Unit-1"
    assert document["test"] == STEP


def test_an_index_that_something_else_created_is_refused(index):
    run = index.run(10)

    index.request("PUT", "", {"mappings": {"properties": {"hardware": {"type": "text"}}}})

    assert "did not create" in index.upload(run, code=2)
    assert "did not create" in index.run(10, code=2).text


def test_a_refused_record_is_named_and_the_others_are_uploaded(index, stand_in):
    run = index.run(10, cases=2)
    index.upload(run, "--branch", "old")
    # A real server refuses a term of over 32766 bytes.
    long_name = "x" * 40000
    stand_in.refusals[f"{STEP} / {long_name}"] = [400]
    report = run.folder / "report.json"
    report.write_text(report.read_text().replace('\\"é\\" 0', long_name))

    output = index.upload(run, code=3)

    assert "refused 1 of 2" in output
    assert STEP in output
    assert "status 400" in output
    assert len(index.documents()) == 3


def test_only_the_records_that_a_busy_server_refused_are_retried(stand_in_index, stand_in):
    run = stand_in_index.run(10, cases=3)
    stand_in.refusals = {f'{STEP} / "é" 0': [429, 503], f'{STEP} / "é" 1': [429] * 4}

    assert "refused 1 of 3" in stand_in_index.upload(run, code=3)
    assert len(stand_in.documents) == 2

    assert "1 of them new" in stand_in_index.upload(run)
    assert len(stand_in.documents) == 3


@pytest.mark.parametrize(
    ("status", "alter", "message"),
    [
        (200, lambda response: {**response, "timed_out": True}, "cut short"),
        (200, lambda response: {**response, "_shards": {"total": 2, "successful": 1}}, "1 of 2 shards"),
        (200, lambda response: {**response, "aggregations": {}}, "cannot be read"),
        (200, lambda response: "<html>Sign in</html>", "not JSON"),
        (404, lambda response: {"error": {"type": "index_not_found_exception"}}, "status 404"),
    ],
)
def test_a_bad_later_page_of_baselines_is_a_machine_fault(project, stand_in_index, stand_in, status, alter, message):
    stand_in_index.upload(stand_in_index.run(10), "--accept")
    stand_in_index.configure(perf={"soft": True})

    def alter_later_pages(search, response):
        if "after" in search["aggs"]["cases"]["composite"]:
            return status, alter(response)
        return 200, response

    stand_in.alter_response = alter_later_pages

    assert message in stand_in_index.run(10, code=3).text
    assert project.started() == []


def test_an_outage_stops_only_what_needs_the_server(project, stand_in_index, stand_in):
    run = stand_in_index.run(10)

    stand_in.respond = lambda *_: (503, "")
    assert "status 503" in stand_in_index.upload(run, code=3)

    stand_in.stop()
    assert stand_in.url in stand_in_index.run(10, code=3).text

    # With no declared benchmark the tests run, and only one that reports metrics after all is red.
    stand_in_index.configure(perf={"tests": []})
    undeclared = stand_in_index.run(10, code=1)
    assert "perf.tests" in undeclared.reasons[STEP]
    assert undeclared.report["totals"]["passed"] == 1

    stand_in_index.configure(baseline="files")
    project.call("perf", "accept", run.folder)
    assert baselines(stand_in_index.run(10)) == [10]


def test_credentials_come_from_variables_go_only_to_the_trusted_url_and_reach_no_file(stand_in_index, stand_in):
    env = stand_in_index.project.env
    encoded_login = base64.b64encode(b"ci:hunter2").decode()
    stand_in.authorization = f"Basic {encoded_login}"
    assert "CI_RUN_OPENSEARCH_USER" in stand_in_index.run(10, code=3).text

    env.update(CI_RUN_OPENSEARCH_USER="ci", CI_RUN_OPENSEARCH_TOKEN="")
    assert "set both" in stand_in_index.run(10, code=2).text

    # The project file's URL gets no credentials unless a variable names it too.
    env.update(CI_RUN_OPENSEARCH_PASSWORD="hunter2\n")
    stand_in.requests.clear()
    for trusted_url in "", "https://search.example.com":
        env.update(CI_RUN_OPENSEARCH_URL=trusted_url)
        assert "CI_RUN_OPENSEARCH_URL" in stand_in_index.run(10, code=2).text
        assert stand_in.requests == []

    env.update(CI_RUN_OPENSEARCH_URL=f"{stand_in.url}/")
    run = stand_in_index.run(10)
    for secret in "hunter2", encoded_login:
        assert secret not in run.text
        assert files_holding(secret, run.folder) == []

    stand_in.authorization = "Bearer abc"
    env.update(CI_RUN_OPENSEARCH_USER="", CI_RUN_OPENSEARCH_PASSWORD="", CI_RUN_OPENSEARCH_TOKEN="abc")
    assert "1 of them new" in stand_in_index.upload(run)


def test_invalid_settings_are_named_before_any_request(project, stand_in_index, stand_in):
    invalid_settings = [
        ("url", stand_in.url.replace("//", "//ci:x@")),
        ("url", stand_in.url.removeprefix("http://")),
        ("index", "Perf*"),
        ("branch", ""),
    ]
    for key, value in invalid_settings:
        stand_in_index.configure(**{key: value})
        assert f"perf.opensearch.{key}" in stand_in_index.run(10, code=2).stderr

    project.configure()
    assert "names no OpenSearch" in project.call("perf", "upload", ".", code=2).stderr
    assert stand_in.requests == []


def test_a_cancel_does_not_wait_for_a_server_that_never_answers(project):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(30)
        Index(project, f"http://127.0.0.1:{listener.getsockname()[1]}")
        process = project.spawn("--out", "out")
        connection, _ = listener.accept()

        with connection:
            process.terminate()
            assert process.wait(10) == 128 + signal.SIGTERM

    assert results_in(project.root / "out").report["verdict"] == "cancelled"


def test_https_reaches_only_a_server_whose_certificate_the_system_trusts(project):
    folder = project.new_folder()
    certificate = folder / "certificate.pem"
    key = folder / "key.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=stand-in".split()
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE".split()
    subprocess.run([*request, *extensions, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = OpenSearchStandIn(context)
    try:
        index = Index(project, server.url)
        assert "invalid peer certificate" in index.run(10, code=3).text
        assert server.requests == []

        project.env.update(SSL_CERT_FILE=str(certificate))
        index.upload(index.run(10), *POST_MERGE)
        assert len(server.documents) == 1
    finally:
        server.stop()
