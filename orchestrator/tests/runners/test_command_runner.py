"""`runner: command`: commands as tests, and the JUnit files that they write."""

import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from scratch import HTTP_SERVER, files_holding

PASSING = "<testsuite><testcase classname='A' name='good'/></testsuite>"
FAILING = (
    "<testsuite><testcase classname='A' name='bad'><failure message='1 != 2'>trace</failure></testcase></testsuite>"
)


def shell(line, **keys):
    return {"run": ["sh", "-c", line], **keys}


def writes(xml, then="true", junit="out.xml"):
    return shell(f'echo "{xml}" > {junit}; {then}', junit=junit)


def suite_of(commands, **keys):
    return {"e2e": {"runner": "command", "commands": commands, **keys}}


def cases_of(row):
    return {case["name"]: case["outcome"] for case in row["cases"]}


def test_a_command_is_judged_by_its_exit_and_leaves_nothing_running(project):
    commands = {
        "train fsdp": ["true"],
        "a/b": shell("echo loss is nan; exit 4"),
        "x.y": shell("kill -SEGV $$"),
        "e2e[tp2]": shell("sleep 60", timeout="200ms"),
        "no program": ["./nowhere"],
        "no folder": shell("true", working_dir="nowhere"),
        "leaks": shell("sleep 60 &"),
        "flaky": shell("test -e flag || { touch flag; exit 1; }"),
    }
    retries = {"count": 1, "except_on": ["nan", "timed out"]}
    project.configure(suites=suite_of(commands), retries=retries)

    run = project.run("--parts", 2, code=1)

    assert {name: (row["outcome"], row["attempts"]) for name, row in run.rows.items()} == {
        "train fsdp": ("passed", 1),
        "a/b": ("failed", 1),
        "x.y": ("crashed", 2),
        "e2e[tp2]": ("timed_out", 1),
        "no program": ("not_run", 2),
        "no folder": ("not_run", 2),
        "leaks": ("passed", 1),
        "flaky": ("flaky", 2),
    }
    assert run.reasons["a/b"] == "exited with code 4" and "loss is nan" in run.junit
    assert "working_dir" in run.reasons["no folder"]
    assert project.survivors() == []
    assert set(project.run("--failed", run.folder, "--test", "a/*", code=1).outcomes) == {"a/b"}


def test_a_command_gets_its_settings_and_repro_restores_its_env(project):
    project.write_executable(
        "work/sub/show", '#!/bin/sh\necho "$* $PWD $A $B $WRAPPED $URL" > $SCRATCH/values\necho $KEY'
    )

    def configure(value):
        env = {"A": value, "KEY": "hunter2-hunter2", "URL": "{servers.web.url}"}
        commands = {"show": {"run": ["./show", "{part}"], "working_dir": "sub", "env": env}}
        suites = suite_of(commands, root="work", args=["-v"], wrapper=["env", "WRAPPED=yes"], env={"A": "suite"})
        stage = {"env": {"A": "stage", "B": "stage"}}
        project.configure(suites=suites, stage=stage, secrets=["KEY"], servers={"web": HTTP_SERVER})

    configure("first")
    run = project.run()
    assert project.read("values").startswith(f"part0 -v {project.root}/work/sub first stage yes http://127.0.0.1:")
    assert files_holding("hunter2", run.folder) == []

    configure("second")
    repro = project.run(run.folder, verb="repro")
    assert " first " in project.read("values") and "A of command show" in repro.stderr


def test_lists_waivers_and_check_know_the_commands(project):
    names = ["docs", "train fsdp", "train.py", "e2e[tp2]", "e2e[tp4]", "gen/a", "gen/b", "x.y"]
    suites = {"py": {}, **suite_of({name: ["true"] for name in names})}
    project.write("docs/test_broken.py", "raise SystemExit('a folder with the name of a command')")
    project.write("waives.txt", "e2e[tp4] SKIP (slow)\n")
    project.write_durations({"x.y": 5})
    project.listing(["docs", "train*", "e2e", "gen/"], suites=suites)

    run = project.run("--store-durations")

    assert run.outcomes == dict.fromkeys(names[:-1], "passed") | {"e2e[tp4]": "waived"}
    assert '"x.y"' in project.read("ci/durations.json") and '"train fsdp"' in project.read("ci/durations.json")
    project.call("check", "--static", "--strict")

    project.write("waives.txt", "e2e[tp8] SKIP (slow)\n")
    project.listing(["train fsdq", "train.py", "docs", "e2e", "gen"], suites={"e2e": suites["e2e"]})
    for flags in ([], ["--static"]):
        text = project.call("check", *flags, code=1).text
        assert "unknown-test" in text and "train fsdp" in text and "stale-waiver" in text
        assert ("unlisted-test" in text) == (not flags)
    project.listing(["train fsdp"], suites=suite_of({"train fsdp": ["true"]}))
    assert "Unit" in project.call("which", "train fsdp").stdout


def test_junit_files_can_only_make_a_command_redder(project):
    project.write("stale.xml", PASSING)
    project.write("many/old.xml", FAILING)
    project.write("waives.txt", "known XFAIL (a bug)\n")
    commands = {
        "good": writes(PASSING),
        "bad case": writes(FAILING),
        "bad exit": writes(PASSING, then="exit 3"),
        "known": writes(FAILING.replace("'bad'", "'waived'")),
        "skips": writes("<testsuite><testcase name='s'><skipped/></testcase></testsuite>"),
        "missing": shell("true", junit="missing.xml"),
        "stale": shell("true", junit="stale.xml"),
        "empty": writes(""),
        "cut off": writes(PASSING[:-3]),
        "glob": shell(f'echo "{PASSING}" | tee many/{{part}}-1.xml > many/2.xml', junit="many/*.xml"),
    }
    project.configure(suites=suite_of(commands))
    summary = project.new_folder() / "summary.md"
    project.env |= {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}

    run = project.run(code=1)

    green = {"good": "passed", "glob": "passed", "known": "xfailed", "skips": "skipped"}
    assert run.outcomes == dict.fromkeys(commands, "failed") | green
    assert run.reasons["bad case"] == "1 of 1 case failed: A.bad"
    assert "left from earlier" in run.reasons["stale"]
    assert len(run.rows["glob"]["cases"]) == 2
    for text in (run.text, summary.read_text()):
        assert "A.bad: 1 != 2" in text and "4 passed, 2 failed, 1 skipped" in text
    assert '"A.good"' in (run.folder / "report.html").read_text()
    cases = {
        (case.get("classname"), case.get("name")): case for case in ElementTree.fromstring(run.junit).iter("testcase")
    }
    assert cases["bad case.A", "bad"].find("failure").text == "trace"
    assert cases["known.A", "waived"].find("failure") is None


def test_parts_take_turns_to_write_one_junit_file(project):
    # The first command to start holds the file until the other part has said that it waits.
    out = project.new_folder()
    hold = f"until grep -qs 'another command' {out}/part*/journal.jsonl; do sleep 0.02; done"
    commands = {"bad": writes(FAILING, then=hold), "good": writes(PASSING, then=hold) | {"junit": "./*.xml"}}
    project.configure(suites=suite_of(commands), timeout="30s")

    report = project.json("--parts", 2, "--no-steal", "--out", out, code=1)

    assert {row["id"]: cases_of(row) for row in report["tests"]} == {
        "bad": {"bad": "failed"},
        "good": {"good": "passed"},
    }


def test_a_pass_is_not_reused_after_the_command_or_its_inputs_change(project):
    outside = project.new_folder() / "tool.sh"
    outside.write_text("true")
    project.write("run.sh", 'echo "${MODEL:-small}"')
    project.write("build/.gitignore", "*")
    project.configure(suites=suite_of({"a": ["sh", "run.sh"], "b": ["sh", str(outside)]}, python="none"))
    project.commit()

    def was_reused():
        return "2 reused" in project.call("pipeline").text

    assert not was_reused()
    assert was_reused()
    project.env["MODEL"] = "large"
    assert not was_reused()
    outside.write_text("true # edited")
    assert not was_reused()
    project.env["GTEST_FILTER"] = "Quick.*"
    assert not was_reused()
    # No command names this program, just as `ctest` names none of the binaries that it runs.
    project.write("build/bin/unit", "#!/bin/sh")
    (project.root / "build/bin/unit").chmod(0o755)
    assert not was_reused()
    project.write("build/LastTest.log", "no program")
    assert was_reused()


@pytest.mark.skipif(not shutil.which("ctest"), reason="needs CMake")
def test_the_files_of_ctest_and_pytest_are_read_as_those_tools_mean_them(project):
    project.write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.21)
        project(sample NONE)
        enable_testing()
        add_test(NAME good COMMAND true)
        add_test(NAME bad COMMAND sh -c "echo 'a<b went wrong'; exit 1")
        add_test(NAME unbuilt COMMAND /no/such/program)
        add_test(NAME skips COMMAND sh -c "exit 77")
        set_tests_properties(skips PROPERTIES SKIP_RETURN_CODE 77)
        add_test(NAME disabled COMMAND true)
        set_tests_properties(disabled PROPERTIES DISABLED ON)
        """,
    )
    subprocess.run(["cmake", "-B", "build"], cwd=project.root, check=True, capture_output=True)
    project.write("test_a.py", "def test_good(): pass\ndef test_error(no_such_fixture): pass\n")
    commands = {
        "ctest": shell("ctest --output-junit all.xml || true", working_dir="build", junit="all.xml"),
        "none": shell("ctest -R nothing --output-junit none.xml", working_dir="build", junit="none.xml"),
        "pytest": {"run": [sys.executable, "-m", "pytest", "test_a.py", "--junitxml=py.xml"], "junit": "py.xml"},
    }
    project.configure(suites=suite_of(commands))

    run = project.run(code=1)

    assert set(run.outcomes.values()) == {"failed"}
    expected = {"good": "passed", "bad": "failed", "unbuilt": "failed", "skips": "skipped", "disabled": "skipped"}
    assert cases_of(run.rows["ctest"]) == expected
    assert "a<b went wrong" in run.text and "has no case" in run.reasons["none"]
    assert cases_of(run.rows["pytest"]) == {"test_good": "passed", "test_error": "failed"}
