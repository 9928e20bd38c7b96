"""Every file that people edit is read the same however it was saved, and a damaged one is refused with the cause."""

import pytest

FILES = {
    "ci-run.yml": "version: 1\nsuites:\n  py:\n    root: tests\nstages:\n  Unit:\n    context: unit\n    parts: 2\n",
    "test-db/unit.yml": "version: 0.0.1\nunit:\n- condition: {}\n  tests:\n  - test_a.py TIMEOUT (5)\n",
    "waives.txt": "test_a.py::test_00 SKIP (naïve)\ntest_a.py::test_01 XFAIL\n",
    "ci/durations.json": '{\n"test_a.py::test_02": 7.5,\n"test_a.py::test_03": 2\n}\n',
    "ids.txt": "test_a.py::test_02\ntest_a.py::test_03\nnew.py::test[é b]\n",
}
LIST = FILES["test-db/unit.yml"]

# Each function turns a file's text into the bytes that some editor would save.
WAYS_TO_SAVE = {
    "windows": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "stray whitespace": lambda text: ("\n" + text.replace("\n", "  \n\n")).rstrip().encode(),
}

# Only this command reads ids.txt. `plan` reads the other files.
SPLIT_COMMAND = ("split", "--durations", "ci/durations.json", "--ids", "ids.txt", "--parts", 2)


@pytest.fixture(autouse=True)
def write_files(project):
    project.passing(4)
    for name, text in FILES.items():
        project.write(name, text)


def test_the_way_in_which_a_file_was_saved_changes_nothing(project):
    expected_plan = project.json("plan")
    expected_split = project.json(*SPLIT_COMMAND)
    assert expected_plan["waived"] == [{"id": "test_a.py::test_00", "reason": "naïve"}]

    for way, encode in WAYS_TO_SAVE.items():
        for name, text in FILES.items():
            (project.root / name).write_bytes(encode(text))

        assert project.json("plan") == expected_plan, way
        assert project.json(*SPLIT_COMMAND) == expected_split, way


@pytest.mark.parametrize("name", FILES)
def test_a_merge_conflict_is_reported_with_its_line(project, name):
    first_line, rest = FILES[name].split("\n", 1)
    project.write(name, f"{first_line}\n<<<<<<< HEAD\n{rest}=======\n>>>>>>> main\n")
    command = SPLIT_COMMAND if name == "ids.txt" else ["plan"]

    stderr = project.call(*command, code=2).stderr

    assert f"{name}:2: " in stderr
    assert "merge-conflict" in stderr


def yaml_alias_bomb():
    """Ten lines that would expand to a billion values, as each holds ten aliases of the line before it."""
    text = "k0: &k0 x\n"
    for level in range(1, 10):
        aliases = ", ".join([f"*k{level - 1}"] * 10)
        text += f"k{level}: &k{level} [{aliases}]\n"
    return text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(LIST.replace("  tests", "\ttests"), "tab", id="tab"),
        pytest.param(LIST + "  - test_a.py::test[a: b]\n", "map", id="map"),
        pytest.param(LIST + "% if gpu:\n", "Mako", id="mako"),
        pytest.param(LIST + "  - " + "[" * 40 + "]" * 40, "32", id="nesting"),
        pytest.param(yaml_alias_bomb(), "alias", id="aliases"),
        pytest.param(LIST + "#" * (64 << 20), "64 MiB", id="size"),
    ],
)
def test_a_malformed_list_is_refused_with_the_cause(project, text, message):
    (project.root / "test-db/unit.yml").write_text(text)

    stderr = project.call("plan", code=2).stderr

    assert "test-db/unit.yml" in stderr
    assert message in stderr
