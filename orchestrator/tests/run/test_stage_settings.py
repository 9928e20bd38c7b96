"""The settings that a stage has for itself, a suite's `prepare` and `worker_per`, and estimates over a timeout."""

import json

from scratch import eventually


def log(word):
    """A command that appends a word to the file `values`."""
    return ["sh", "-c", f"echo {word} >> $SCRATCH/values"]


def take_log(project):
    if not project.exists("values"):
        return []
    words = project.read("values").split()
    project.remove("values")
    return words


def command_suite(commands, **keys):
    return {"runner": "command", "commands": commands, **keys}


def test_a_stages_settings_hold_in_a_pipeline_and_flags_override_them(project):
    suite = command_suite({"fails": ["false"], "hangs": ["sleep", "0.7"]}, setup=[log("suite")])
    retries = {"count": 2, "except_on": ["timed out"]}
    stage = {"timeout": "400ms", "retries": retries, "setup": [log("$WHO")], "env": {"WHO": "stage"}}
    project.configure(suites={"e2e": suite}, stage=stage, retries=5)

    out = project.run("--disable-fail-fast", verb="pipeline", code=1).folder

    rows = json.loads((out / "Unit-1/report.json").read_text())["tests"]
    assert [(row["outcome"], row["attempts"]) for row in rows] == [("failed", 3), ("timed_out", 1)]
    assert take_log(project) == ["suite", "stage"]
    rows = project.run("--timeout", "30s", "--retries", 0, code=1).rows.values()
    assert [(row["outcome"], row["attempts"]) for row in rows] == [("failed", 1), ("passed", 1)]


def test_a_stages_global_timeout_replaces_the_projects(project):
    suites = {"e2e": command_suite({"hangs": ["sleep", "60"], "later": ["true"]})}
    project.configure(suites=suites, stage={"global_timeout": "2s"}, global_timeout="1h")

    run = project.run(code=1)

    assert run.outcomes == {"hangs": "not_run", "later": "not_run"}
    assert "global-timeout" in run.faults
    assert not project.survivors()

    project.configure(suites=suites, stage={"global_timeout": "0s"})
    assert "global_timeout" in project.call("plan", code=2).stderr


def test_a_suite_that_is_kept_together_runs_in_order_and_is_retried_whole(project):
    fails_once = ["sh", "-c", "echo resume >> $SCRATCH/values; test -e flag || { touch flag; exit 1; }"]
    commands = {"train": log("train"), "resume": fails_once, "export": log("export")}
    project.configure(suites={"e2e": command_suite(commands, keep_together="suite")})
    project.write_durations({"train": 1, "resume": 20, "export": 300})

    failed = project.run("--parts", 3, "--fail-fast", code=1)

    assert take_log(project) == ["train", "resume"]
    assert failed.outcomes == {"train": "passed", "resume": "failed", "export": "not_run"}

    project.remove("flag")
    project.run("--parts", 3, "--retries", 1)
    assert take_log(project) == ["train", "resume", "export"] * 2

    project.run("--failed", failed.folder)
    assert take_log(project) == ["train", "resume", "export"]


def test_a_stage_takes_the_fewest_parts_that_meet_its_target(project):
    project.write_durations(dict.fromkeys("abcdef", 600))
    suites = {"e2e": command_suite({name: ["true"] for name in "abcdef"})}
    project.configure(suites=suites, stage={"parts": "auto", "target": "21m"})

    def part_count(*flags):
        return len(project.json("plan", *flags)["parts"])

    assert part_count() == part_count("--parts", "auto") == 3
    assert part_count("--target", "31m") == 2
    assert part_count("--parts", 5) == 5
    emitted = project.call("pipeline", "--emit", "github", "--out", project.new_folder())
    assert len(json.loads(emitted.stdout)["include"]) == 3

    project.write_durations(dict.fromkeys("abcdef", 600) | {"a": 3000})
    assert part_count() == 2
    assert "no number of parts meets the `target` of 21m" in project.call("pipeline", "--dry-run").stderr
    project.call("plan", "--target", "21m", code=2)


def test_prepare_runs_only_for_the_suites_whose_tests_run_here(project):
    suites = {}
    for name in "ab":
        fails = ["sh", "-c", f"echo test-{name} >> values; false"]
        suites[name] = command_suite({name: fails}, prepare=[log(name)])
    project.configure(suites=suites)
    plan = project.save_plan("--parts", 2)
    for command in (
        ["check"],
        ["which", "a"],
        ["pipeline", "--emit", "github", "--out", project.new_folder()],
    ):
        project.call(*command)
    assert take_log(project) == []

    folder = project.run_part(plan, 1, code=1)
    (name,) = json.loads(plan.read_text())["parts"][1]["tests"]
    assert take_log(project) == [name, f"test-{name}"]
    project.merge(plan, folder, code=1)
    assert take_log(project) == []
    project.run(folder, verb="repro", code=1)
    assert take_log(project) == [name, f"test-{name}"]
    project.run("--test", "b", "--retries", 1, code=1)
    assert take_log(project) == ["b", "test-b", "test-b"]
    project.run("--disable-fail-fast", verb="pipeline", code=1)
    assert take_log(project) == ["a", "b", "test-a", "test-b"]


def test_a_failed_prepare_is_red_and_runs_no_test(project):
    project.configure(suites={"a": command_suite({"a": log("test")}, prepare=[["false"]])})
    run = project.run(code=1)
    assert run.faults == ["setup"] and "the `prepare` of suite a" in run.text
    assert "the `prepare` of suite a" in project.run(verb="pipeline", code=1).text
    assert take_log(project) == []


def test_two_runs_in_one_checkout_take_turns_to_prepare(project):
    download = ["sh", "-c", "mkdir busy && until test -e flag; do sleep 0.02; done && rmdir busy"]
    project.configure(suites={"a": command_suite({"a": ["true"]}, prepare=[download])})
    first, _ = project.spawn_logged("--out", project.new_folder())
    eventually(lambda: project.exists("busy"))
    second, console = project.spawn_logged("--out", project.new_folder())
    eventually(lambda: "waiting for another run's `prepare`" in console.read_text())

    project.write("flag", "")

    assert first.wait(30) == second.wait(30) == 0


def test_a_file_may_read_at_import_what_prepare_has_made(project):
    project.write("tests/test_a.py", "open('../models')\ndef test_it(): pass\n")
    project.write(
        "tests/test_b.py",
        """
        import glob, pytest
        @pytest.mark.parametrize("file", glob.glob("../model?"))
        def test_it(file): pass
        """,
    )
    project.configure(suite={"prepare": [["touch", "models"], log("prepared")]})

    run = project.run()

    assert run.outcomes == {"test_a.py::test_it": "passed", "test_b.py::test_it[../models]": "passed"}
    assert take_log(project) == ["prepared"]

    (project.root / "models").unlink()
    run = project.run("--test", "test_b.py::test_it[../models]")
    assert run.outcomes == {"test_b.py::test_it[../models]": "passed"}


ALONE = """
    import builtins, os, sys
    assert not hasattr(builtins, "registered"), "two files register one name"
    builtins.registered = True
    def test_1(): pass
    def test_2():
        if __name__ == "test_a" and not os.path.exists("../flag"):
            open("../flag", "w").close()
            assert False
"""


def files_by_process(project):
    files = {}
    for record in project.trace():
        files.setdefault(record["pid"], []).append(record["id"].split("::")[0])
    return list(files.values())


def test_each_file_has_a_process_of_its_own_in_retries_and_repro(project):
    project.write("tests/test_a.py", ALONE)
    project.write("tests/test_b.py", ALONE)
    project.configure(suite={"worker_per": "file"}, retries=1)

    run = project.run()

    assert sorted(run.outcomes.values()) == ["flaky", "passed", "passed", "passed"]
    assert files_by_process(project) == [["test_a.py"] * 2, ["test_b.py"] * 2, ["test_a.py"]]
    project.run(run.folder, verb="repro")
    assert files_by_process(project) == [["test_a.py"] * 2, ["test_b.py"] * 2]


def test_each_test_can_have_a_process_of_its_own(project):
    project.passing(2)
    project.configure(suite={"worker_per": "test"})
    project.run()
    assert files_by_process(project) == [["test_a.py"], ["test_a.py"]]


def test_an_estimate_over_the_timeout_is_a_finding_and_a_warning(project):
    commands = {name: ["true"] for name in ("slow", "marked", "waived", "quick")}
    commands["own"] = {"run": ["true"], "timeout": "3h"}
    project.write_durations(dict.fromkeys(commands, 7200) | {"quick": 5})
    entries = ["slow", "marked TIMEOUT (150)", "waived SKIP", "quick", "own"]
    project.listing(entries, suites={"e2e": command_suite(commands)}, stage={"timeout": "90m"})
    message = "`slow` is estimated to take 2h00m, but times out after 1h 30m"

    for command, code in (
        (["check", "--strict"], 1),
        (["check", "--static", "--strict"], 1),
        (["plan"], 0),
        (["run"], 0),
    ):
        text = project.call(*command, code=code).text
        assert message in text and text.count("is estimated") == 1, text
    assert message not in project.call("plan", "--timeout", "3h").text


def test_a_static_check_finds_the_slow_tests_that_still_exist(project):
    project.passing(1)
    project.write_durations({"test_a.py::test_00": 7200, "test_a.py::test_gone": 7200, "test_gone.py::test_00": 7200})
    text = project.call("check", "--static").text
    assert "short-timeout" in text and "test_a.py::test_00" in text and "gone" not in text
