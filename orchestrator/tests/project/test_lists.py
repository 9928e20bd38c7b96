"""`ci-run list`, and how a project's lists and waivers are found and read."""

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
# The entries that the stage B200-Py takes from that list.
STAGE_ENTRIES = ["a.py::t[x # y] TIMEOUT (90)", 'unit -k "é or b" ISOLATION']


@pytest.fixture(autouse=True)
def write_list_and_waivers(project):
    project.write("test-db/gpu/l0.yml", LIST)
    project.write("waives.txt", "a.py::t[x # y] SKIP (bug 1)\nfull:B200/a.py::t[x # y] XFAIL (bug 2)\n")
    project.configure(stages={"B200-Py": {"context": "l0", "gpu": "B200", "splits": 2}})


def list_lines(project, *args):
    return project.call("list", *args).stdout.splitlines()


def list_entries(project, *args):
    return project.json("list", *args)["entries"]


def test_a_stage_lists_the_entries_that_its_facts_select(project):
    assert list_lines(project, "--stage", "B200-Py-2") == STAGE_ENTRIES

    first, second = list_entries(project, "--stage", "B200-Py")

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
    assert second["isolation"] is True
    assert second["waiver"] is None


def test_explain_says_how_each_key_of_a_condition_was_decided(project):
    lines = list_lines(project, "--stage", "B200-Py", "--explain")

    assert "#   backend = pytorch: passed because absent" in lines
    assert "# test-db/gpu/l0.yml:10: l0, 2 entries: does not match" in lines
    assert "#   system_gpu_count >= 2: failed, it is 1" in lines
    blocks = project.json("list", "--stage", "B200-Py", "--explain")["blocks"]
    assert [block["matched"] for block in blocks] == [True, False]


def test_list_accepts_the_command_line_of_trt_test_db(project):
    project.write("ci-run.yml", "not: read")
    assert list_lines(project, "-d", "test-db") == [*STAGE_ENTRIES, "full:H100/h.py", "many.py"]

    query = ["-d", "test-db", "--context", "l0", "--test-names", "--match", '{"system_gpu_count": "4"}']
    assert list_lines(project, *query, "--match-exact", "--output", "out.txt") == []
    assert project.read("out.txt") == f"many.py\n{STAGE_ENTRIES[0]}"

    first_entry = list_entries(project, *query, "--waives", "waives.txt")[0]
    assert first_entry["waiver"] == {"action": "skip", "reason": "bug 1"}


def test_a_text_list_is_read_only_when_it_is_asked_for(project):
    project.write("test-db/qa/nightly.txt", "# QA\nq.py TIMEOUT(5)\n")
    # None of these may disturb the search for lists.
    project.write("test-db/notes.txt", "% not a list\n")
    project.write("test-db/.#l0.yml", "an editor's lock")
    (project.root / "test-db/gpu/loop").symlink_to("..")

    assert list_lines(project, "--context", "nightly") == ["q.py TIMEOUT(5)"]
    assert list_lines(project, "-d", "test-db/qa") == ["q.py TIMEOUT(5)"]
    assert "q.py TIMEOUT(5)" not in list_lines(project)


@pytest.mark.parametrize("folder", [".", "ci", "tests"])
def test_the_projects_root_is_found_from_any_folder(project, folder):
    (project.root / "ci").mkdir()
    (project.root / "ci-run.yml").rename(project.root / "ci/ci-run.yml")

    assert list_lines(project, "--stage", "B200-Py", "-C", folder) == STAGE_ENTRIES


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_entries_and_their_lines_are_the_same_however_the_files_were_saved(project, encoding, newline):
    expected = list_entries(project, "--stage", "B200-Py")

    for name in "ci-run.yml", "test-db/gpu/l0.yml", "waives.txt":
        text = project.read(name).replace("\n", "  " + newline)
        (project.root / name).write_bytes(text.encode(encoding))

    assert list_entries(project, "--stage", "B200-Py") == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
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
def test_bad_input_is_refused_with_its_cause(project, name, content, message):
    project.write(name, "").write_bytes(content)

    output = project.call("list", "--stage", "B200-Py", "--json", code=2)

    assert message in output.stderr
    assert output.stdout == ""


def test_the_errors_of_all_lists_are_reported_together(project):
    project.write(
        "test-db/a.yml",
        """
        version: 0.0.1
        a:
        - condition: {}
          tests:
          - t[a: b]
          - t TIMEOUT 9
        """,
    )
    with open(project.root / "test-db/b.yml", "wb") as huge_list:
        huge_list.truncate(65 << 20)

    stderr = project.call("list", code=2).stderr

    assert "a.yml:5: this list item became a map" in stderr
    assert "a.yml:6: TIMEOUT needs" in stderr
    assert "b.yml: is larger than the limit" in stderr
