"""Rules of the command line that hold for every verb."""


def test_flags_before_another_verb_are_refused_rather_than_ignored(project):
    assert "only -C" in project.call("--parts", 2, "plan", code=2).stderr


def test_with_json_stdout_holds_nothing_else(project):
    project.write(
        "tests/test_a.py",
        """
        print("at import")
        def test_loud():
            print("in a test")
            assert False
        """,
    )
    project.configure(suite={"setup": [["echo", "in setup"]]})

    assert project.json(code=1)["verdict"] == "failed"
    assert [part["tests"] for part in project.json("plan")["parts"]] == [["test_a.py::test_loud"]]
