"""`ci-run which` finds the splits whose plans hold a test, and prints the bot command that runs them."""


def test_a_test_is_found_in_the_split_whose_plan_holds_it(project):
    project.listing(project.passing(4), stage={"splits": 2, "gpu": "B200"})

    for split in "Unit-1", "Unit-2":
        test = project.json("plan", "--stage", split)["parts"][0]["tests"][0]
        answer = project.json("which", test)
        assert answer["stages"] == [split]
        assert answer["comment"] == f'/bot run --stage-list "{split}"'

    assert project.json("which", "test_a.py")["stages"] == ["Unit-1", "Unit-2"]
    assert not project.started()


def test_an_exact_id_takes_precedence_over_a_substring(project):
    project.write("tests/test_a.py", "def test_1(): pass\ndef test_10(): pass\n")

    def matching_ids(query):
        return [test["id"] for test in project.json("which", query)["tests"]]

    assert matching_ids("test_a.py::test_1") == ["test_a.py::test_1"]
    assert matching_ids("a.py*t_1") == ["test_a.py::test_1", "test_a.py::test_10"]


def test_a_stage_that_waives_the_test_is_shown_but_left_out_of_the_command(project):
    [test] = project.passing(1)
    project.listing(["test_a.py"], stages={"B200-Py": {"context": "unit"}, "H100-Py": {"context": "unit"}})
    project.write("waives.txt", f"full:H100/{test} SKIP (too slow there)\n")

    *lines, command = project.call("which", "test_00").stdout.splitlines()

    assert command == '/bot run --stage-list "B200-Py-1"'
    assert any("H100-Py-1 (waived" in line and "too slow there" in line for line in lines)


def test_a_test_in_no_stage_and_a_misspelt_test_get_different_messages(project):
    listed, unlisted = project.passing(2)
    project.listing([listed])

    assert f"in no stage: {unlisted}" in project.call("which", unlisted, code=1).stderr
    assert f"nearest: {listed}" in project.call("which", "test_a.py::tset_00", code=1).stderr
    project.call("which", " ", code=2)


def test_a_broken_stage_is_named_and_the_others_are_still_searched(project):
    [test] = project.passing(1)
    project.listing([test], stages={"Good": {"context": "unit"}, "Bad": {"context": "unit", "args": ["--wat"]}})

    output = project.call("which", test)

    assert '"Good-1"' in output.stdout
    assert "stage Bad" in output.stderr
