"""`which` names the splits that really hold a test."""


def test_each_test_is_in_the_split_whose_plan_holds_it(project):
    project.listing(project.passing(4), stage={"splits": 2, "gpu": "B200"})
    for split in ("Unit-1", "Unit-2"):
        test = project.json("plan", "--stage", split)["parts"][0]["tests"][0]
        answer = project.json("which", test)
        assert (answer["stages"], answer["comment"]) == ([split], f'/bot run --stage-list "{split}"')
    assert project.json("which", "test_a.py")["stages"] == ["Unit-1", "Unit-2"] and not project.started()


def test_a_whole_name_outranks_a_part_of_one(project):
    project.write("tests/test_a.py", "def test_1(): pass\ndef test_10(): pass\n")

    def matches(text):
        return [hit["id"].split("::")[1] for hit in project.json("which", text)["tests"]]

    assert matches("test_a.py::test_1") == ["test_1"]
    assert matches("a.py*t_1") == ["test_1", "test_10"]


def test_a_stage_that_waives_the_test_is_shown_but_not_started(project):
    (test,) = project.passing(1)
    project.listing(["test_a.py"], stages={"B200-Py": {"context": "unit"}, "H100-Py": {"context": "unit"}})
    project.write("waives.txt", f"full:H100/{test} SKIP (too slow there)\n")
    *lines, comment = project.call("which", "test_00").stdout.splitlines()
    assert comment == '/bot run --stage-list "B200-Py-1"'
    assert any("H100-Py-1 (waived" in line and "too slow there" in line for line in lines)


def test_a_test_of_no_stage_and_a_misspelt_one_are_told_apart(project):
    listed, unlisted = project.passing(2)
    project.listing([listed])
    assert f"in no stage: {unlisted}" in project.call("which", unlisted, code=1).stderr
    assert f"nearest: {listed}" in project.call("which", "test_a.py::tset_00", code=1).stderr
    project.call("which", " ", code=2)


def test_a_broken_stage_is_named_and_the_others_still_answer(project):
    (test,) = project.passing(1)
    project.listing([test], stages={"Good": {"context": "unit"}, "Bad": {"context": "unit", "args": ["--wat"]}})
    said = project.call("which", test)
    assert '"Good-1"' in said.stdout and "stage Bad" in said.stderr
