"""`ci-run plan`: plans are reproducible, use the recorded durations, and cover their stage."""

import shutil


def planned_tests(plan):
    return [test for part in plan["parts"] for test in part["tests"]]


def test_the_plan_is_the_same_bytes_in_another_checkout_even_with_a_broken_import(project, tmp_path):
    project.passing(12)
    project.write("tests/test_broken.py", "from test_a import nothing\n")
    plan_here = project.call("plan", "--parts", 3, "--json").stdout

    elsewhere = shutil.copytree(project.root, tmp_path / "a longer path", ignore=shutil.ignore_patterns("__pycache__"))

    assert project.call("plan", "--parts", 3, "--json", "-C", elsewhere).stdout == plan_here


def test_splits_cover_the_stage_even_when_one_split_has_waivers_of_its_own(project):
    tests = project.passing(10)
    project.configure(stage={"splits": 3})
    waivers = [f"{tests[0]} SKIP\n"] + [f"full:Unit-2/{test} SKIP\n" for test in tests[1:]]
    project.write("waives.txt", "".join(waivers))

    plans = [project.json("plan", "--stage", f"Unit-{split}") for split in (1, 2, 3)]

    covered = []
    for plan in plans:
        covered += planned_tests(plan)
        covered += [waived["id"] for waived in plan["waived"]]
    assert sorted(covered) == tests
    assert [len(planned_tests(plan)) for plan in plans] == [3, 0, 3]
    assert len({plan["selection_id"] for plan in plans}) == 1


def test_the_recorded_duration_of_an_entry_is_spread_over_its_tests(project):
    tests = project.passing(4)
    project.listing(['test_a.py -k "not 03"'])
    # TensorRT-LLM records a whole entry under the id of the wrapper test that runs it.
    project.write_durations({'test_unittests.py::test_unittests_v2[test_a.py -k "not 03"]': 100, tests[0]: 40})

    plan = project.json("plan")

    assert [test["estimate_s"] for test in plan["tests"].values()] == [40, 30, 30]


def test_parts_auto_takes_the_fewest_parts_that_meet_the_target(project):
    tests = project.passing(6)
    project.write_durations({"version": 1, "tests": dict.fromkeys(tests, 600), "setup": {"test_a.py": 60}})

    plan = project.json("plan", "--parts", "auto", "--target", "30m")

    assert [part["estimate_s"] for part in plan["parts"]] == [1260] * 3
    assert "test_a.py::test_0" in project.call("plan", "--parts", "auto", "--target", "10m", code=2).stderr
