"""Every file that people edit, in the forms that editors and Windows give it."""

import pytest

FILES = {
    "ci-run.yml": "version: 1\nsuites:\n  py:\n    root: tests\nstages:\n  Unit:\n    context: unit\n    parts: 2\n",
    "test-db/unit.yml": "version: 0.0.1\nunit:\n- condition: {}\n  tests:\n  - test_a.py TIMEOUT (5)\n",
    "waives.txt": "test_a.py::test_00 SKIP (naïve)\ntest_a.py::test_01 XFAIL\n",
    "ci/durations.json": '{\n"test_a.py::test_02": 7.5,\n"test_a.py::test_03": 2\n}\n',
    "ids.txt": "test_a.py::test_02\ntest_a.py::test_03\nnew.py::test[é b]\n",
}
FORMS = {
    "windows": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "loose": lambda text: ("\n" + text.replace("\n", "  \n\n")).rstrip().encode(),
}
SPLIT = ("split", "--durations", "ci/durations.json", "--ids", "ids.txt", "--parts", 2)


@pytest.fixture
def saved(project):
    project.passing(4)
    for name, text in FILES.items():
        project.write(name, text)
    return project


def test_the_form_of_a_file_changes_nothing(saved):
    clean = saved.json("plan"), saved.json(*SPLIT)
    assert clean[0]["waived"] == [{"id": "test_a.py::test_00", "reason": "naïve"}]
    for form, resave in FORMS.items():
        for name, text in FILES.items():
            (saved.root / name).write_bytes(resave(text))
        assert (saved.json("plan"), saved.json(*SPLIT)) == clean, form


@pytest.mark.parametrize("name", FILES)
def test_a_merge_conflict_is_named_with_its_line(saved, name):
    first, rest = FILES[name].split("\n", 1)
    saved.write(name, f"{first}\n<<<<<<< HEAD\n{rest}=======\n>>>>>>> main\n")
    said = saved.call(*(SPLIT if name == "ids.txt" else ["plan"]), code=2).stderr
    assert f"{name}:2: " in said and "merge-conflict" in said


LIST = FILES["test-db/unit.yml"]
BOMB = "".join(f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 10)}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LIST.replace("  tests", "\ttests"), "tab"),
        (LIST + "  - test_a.py::test[a: b]\n", "map"),
        (LIST + "% if gpu:\n", "Mako"),
        (LIST + "  - " + "[" * 40 + "]" * 40, "32"),
        ("k0: &k0 x\n" + BOMB, "alias"),
        (LIST + "#" * (64 << 20), "64 MiB"),
    ],
    ids=["tab", "map", "mako", "nesting", "aliases", "size"],
)
def test_a_spoilt_list_is_refused_with_the_cause(saved, text, cause):
    (saved.root / "test-db/unit.yml").write_text(text)
    said = saved.call("plan", code=2).stderr
    assert "test-db/unit.yml" in said and cause in said
