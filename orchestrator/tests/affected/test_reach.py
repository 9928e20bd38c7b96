"""A change reaches every test that it can break, and few others. `support/changes.py` has the cases."""

import json

from changes import BREAKING, HARMLESS, change_cases, write_cases

BYSTANDER = "test_z.py::test_bystander"
# These cases use a name whose module is unknown, so that the edits of other cases reach them too.
REACHED_BY_ANY_MODULE = {
    "child",
    "child_is_killed",
    "pool_of_earlier_test",
    "child_reads_constant",
    "eval",
    "import_module",
    "new_subclass",
    "pickled_class",
    "sys_modules",
}


def record_and_change(project, cases):
    project.write("tests/test_z.py", "def test_bystander(): pass")
    write_cases(project, cases)
    assert set(project.run("--affected").outcomes.values()) == {"passed"}
    change_cases(project, cases)


def is_blamed_on_own_change(explanation):
    change = explanation["reason"].partition(", which")[0]
    return explanation["id"].split("/")[0] in change


def test_every_breaking_change_makes_its_test_run(project_on_each_python):
    project = project_on_each_python
    record_and_change(project, BREAKING)
    explanations = json.loads(project.call("why", "*::test_it*", "--json").stdout)["tests"]

    outcomes = project.run("--affected", code=1).outcomes

    of_cases = {test.split("/")[0]: outcome for test, outcome in outcomes.items() if "::test_it" in test}
    assert of_cases == dict.fromkeys(BREAKING, "failed")
    assert outcomes[BYSTANDER] == "reused"
    # No case may owe its result to the change of another.
    blamed_on_others = {test["id"].split("/")[0] for test in explanations if not is_blamed_on_own_change(test)}
    assert blamed_on_others <= REACHED_BY_ANY_MODULE


def test_a_harmless_change_runs_one_test_at_most(project_on_each_python):
    project = project_on_each_python
    record_and_change(project, HARMLESS)

    outcomes = project.run("--affected").outcomes

    ran = [test.split("/")[0] for test, outcome in outcomes.items() if outcome != "reused"]
    assert sorted(ran) == sorted(HARMLESS.keys() - {"unread_file"})
    assert set(project.run("--affected").outcomes.values()) == {"reused"}
