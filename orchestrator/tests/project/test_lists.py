"""`ci-run list`, and how a project's files are found and read."""

import json

import pytest

LIST = """\
version: 0.0.1
l0:
- condition:
    terms: {stage: pre_merge, backend: pytorch}
    wildcards: {gpu: '*b200*'}
  tests:
  - a.py::t[x # y] TIMEOUT (90)  # note
  - unit -k "é or b" ISOLATION
  - full:H100/h.py
- condition:
    ranges: {system_gpu_count: {gte: 2}}
  tests:
  - many.py
  - a.py::t[x # y] TIMEOUT (90)
"""
CHOSEN = ["a.py::t[x # y] TIMEOUT (90)", 'unit -k "é or b" ISOLATION']


@pytest.fixture
def listed(project):
    project.write("test-db/gpu/l0.yml", LIST)
    project.write("waives.txt", "a.py::t[x # y] SKIP (bug 1)\nfull:B200/a.py::t[x # y] XFAIL (bug 2)\n")
    project.configure(stages={"B200-Py": {"context": "l0", "gpu": "B200", "splits": 2}})
    return project


def lines(project, *args, **how):
    return project.call("list", *args, **how).stdout.splitlines()


def entries(project, *args):
    return json.loads(project.call("list", "--json", *args).stdout)["entries"]


def test_a_stage_lists_what_its_facts_select(listed):
    assert lines(listed, "--stage", "B200-Py-2") == CHOSEN
    first, second = entries(listed, "--stage", "B200-Py")
    assert first == {
        "est_time_s": None,
        "entry": "a.py::t[x # y]",
        "scope": None,
        "file": "test-db/gpu/l0.yml",
        "line": 7,
        "timeout_s": 5400,
        "isolation": False,
        "waiver": {"action": "xfail", "reason": "bug 2"},
    }
    assert (second["isolation"], second["waiver"]) == (True, None)


def test_explain_names_each_key(listed):
    said = lines(listed, "--stage", "B200-Py", "--explain")
    assert "#   backend = pytorch: passed because absent" in said
    assert "# test-db/gpu/l0.yml:10: l0, 2 entries: does not match" in said
    assert "#   system_gpu_count >= 2: failed, it is 1" in said
    blocks = json.loads(listed.call("list", "--stage", "B200-Py", "--explain", "--json").stdout)["blocks"]
    assert [block["matched"] for block in blocks] == [True, False]


def test_it_takes_the_command_line_of_trt_test_db(listed):
    listed.write("ci-run.yml", "not: read")
    assert lines(listed, "-d", "test-db") == [*CHOSEN, "full:H100/h.py", "many.py"]
    query = ["-d", "test-db", "--context", "l0", "--test-names", "--match", '{"system_gpu_count": "4"}']
    assert lines(listed, *query, "--match-exact", "--output", "out.txt") == []
    assert (listed.root / "out.txt").read_text() == f"many.py\n{CHOSEN[0]}"
    assert entries(listed, *query, "--waives", "waives.txt")[0]["waiver"] == {"action": "skip", "reason": "bug 1"}


def test_a_text_list_is_read_when_it_is_named(listed):
    listed.write("test-db/qa/nightly.txt", "# QA\nq.py TIMEOUT(5)\n")
    listed.write("test-db/notes.txt", "% not a list\n")
    listed.write("test-db/.#l0.yml", "an editor's lock")
    (listed.root / "test-db/gpu/loop").symlink_to("..")
    assert lines(listed, "--context", "nightly") == lines(listed, "-d", "test-db/qa") == ["q.py TIMEOUT(5)"]
    assert "q.py TIMEOUT(5)" not in lines(listed)


@pytest.mark.parametrize("folder", [".", "ci", "tests"])
def test_the_root_is_found_from_any_folder(listed, folder):
    (listed.root / "ci").mkdir()
    (listed.root / "ci-run.yml").rename(listed.root / "ci/ci-run.yml")
    assert lines(listed, "--stage", "B200-Py", "-C", folder) == CHOSEN


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_files_read_the_same_however_they_are_saved(listed, encoding, ending):
    clean = entries(listed, "--stage", "B200-Py")
    for name in ("ci-run.yml", "test-db/gpu/l0.yml", "waives.txt"):
        file = listed.root / name
        file.write_bytes(file.read_text().replace("\n", "  " + ending).encode(encoding))
    assert entries(listed, "--stage", "B200-Py") == clean


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("waives.txt", b"a SKIP\nb SKIP (caf\xe9)\n", "waives.txt: line 2 is not valid UTF-8"),
        ("waives.txt", "a SKIP".encode("utf-16-le"), "NUL bytes"),
        ("test-db/again.yaml", LIST.encode(), "is also in test-db/again.yaml"),
        ("ci/ci-run.yml", b"", "two project files"),
        ("ci-run.yml", b"```yaml\nversion: 1\n```\n", "ci-run.yml:1: a Markdown code fence"),
        ("ci-run.yml", b"{suites: {a: {}}, stages: {B200-Py: {context: l0}}, waives: gone}", "gone: cannot be read"),
        ("ci-run.yml", b"{suites: {a: {}}, stages: {B200-Py: {context: l1}}}", "did you mean `l0`"),
        ("ci-run.yml", b"{suites: {a: {}}, stages: {B200-Py: {}}}", "has no context"),
        ("ci-run.yml", b"{suites: {a: {}}, stages: {B200-py: {}}}", "did you mean `B200-py-1`"),
    ],
)
def test_wrong_input_is_exit_2_with_its_cause(listed, name, content, cause):
    listed.write(name, "").write_bytes(content)
    said = listed.call("list", "--stage", "B200-Py", "--json", code=2)
    assert cause in said.stderr
    assert said.stdout == ""


def test_the_faults_of_all_lists_are_reported_together(listed):
    listed.write("test-db/a.yml", "version: 0.0.1\na:\n- condition: {}\n  tests:\n  - t[a: b]\n  - t TIMEOUT 9\n")
    with listed.write("test-db/b.yml", "").open("wb") as huge:
        huge.truncate(65 << 20)
    said = listed.call("list", code=2).stderr
    assert "a.yml:5: this list item became a map" in said
    assert "a.yml:6: TIMEOUT needs" in said
    assert "b.yml: is larger than the limit" in said
