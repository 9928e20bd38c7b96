"""The settings in .config/nextest.toml, and Cargo's target runner, apply as they do under `cargo nextest run`."""

import subprocess

import pytest
from crates import nextest_suites, write_package
from sample_code import source

# Each Rust test hands its work to a shell, which keeps the crate small and the cases short.
SHELL_FUNCTION = """
#[allow(dead_code)]
fn sh(line: &str) { assert!(std::process::Command::new("sh").args(["-ec", line]).status().unwrap().success()) }
"""
ENABLE_SCRIPTS = 'experimental = ["setup-scripts", "wrapper-scripts"]'


class Crate:
    """A package whose tests are shell commands, and which both ci-run and nextest can run."""

    def __init__(self, project):
        self.project = project
        self.nextest_args = []
        # The reason for each outcome of the last `run`, by test name.
        self.reasons = {}
        write_package(project, "")

    def write(self, commands, *settings, args=()):
        """Writes a test for each name and shell command, and a nextest.toml of these pieces. `args` go to nextest."""
        tests = "".join(f'#[test] fn {name}() {{ sh(r#"{command}"#) }}\n' for name, command in commands.items())
        self.project.write("src/lib.rs", SHELL_FUNCTION + tests)
        self.project.write(".config/nextest.toml", source(*settings))
        self.nextest_args = list(args)
        self.project.configure(suites=nextest_suites(args=self.nextest_args))

    def write_shell_script(self, name, body):
        self.project.write_executable(name, source("#!/bin/sh", body))

    def passes_under_nextest(self):
        command = ["cargo", "nextest", "run", "--no-fail-fast", *self.nextest_args]
        return subprocess.run(command, cwd=self.project.root, env=self.project.env, capture_output=True).returncode == 0

    def run(self, *flags, code=0):
        """Runs ci-run, and returns the outcomes by test name."""
        run = self.project.run("--stage", "Unit", *flags, code=code)
        self.reasons = {test.removeprefix("demo "): reason for test, reason in run.reasons.items()}
        return {test.removeprefix("demo "): outcome for test, outcome in run.outcomes.items()}

    def take_lines(self, name):
        """Reads and removes a file that the tests wrote."""
        lines = self.project.read(name).splitlines()
        self.project.remove(name)
        return lines


@pytest.fixture
def crate(project):
    return Crate(project)


def copies(name, count, command):
    return {f"{name}_{number}": command for number in range(count)}


def test_a_test_group_limits_all_parts_and_waiting_for_it_does_not_count_towards_a_timeout(crate):
    settings = """
        [test-groups]
        gpu = { max-threads = 1 }
        [[profile.default.overrides]]
        filter = "test(gpu_)"
        test-group = "gpu"
    """
    # `mkdir` fails if two of these run at once.
    in_group = """
        test $NEXTEST_TEST_GROUP$NEXTEST_TEST_GROUP_SLOT = gpu0
        mkdir held
        sleep 1.2
        rmdir held
    """
    outside_group = "test $NEXTEST_TEST_GROUP$NEXTEST_TEST_GROUP_SLOT = @globalnone"
    crate.write({**copies("gpu", 3, in_group), "other": outside_group}, settings)
    # The first run builds, which the short timeout would not allow.
    crate.run("--test", "demo other")

    assert set(crate.run("--parts", 4, "--timeout", "3s").values()) == {"passed"}


def test_a_test_that_requires_all_threads_runs_alone_and_no_slot_is_shared(crate):
    settings = """
        [profile.default]
        test-threads = 2
        [[profile.default.overrides]]
        filter = "test(heavy)"
        threads-required = "num-test-threads"
    """
    light = """
        test $NEXTEST_TEST_GLOBAL_SLOT -lt 2
        mkdir slot$NEXTEST_TEST_GLOBAL_SLOT
        sleep .2
        test ! -e heavy
        rmdir slot$NEXTEST_TEST_GLOBAL_SLOT
    """
    heavy = """
        mkdir heavy
        sleep .2
        test ! -e slot0 -a ! -e slot1
        rmdir heavy
        test $NEXTEST_TEST_THREADS = 2
    """
    crate.write(copies("light", 6, light) | copies("heavy", 2, heavy), settings)

    assert set(crate.run("--parts", 4).values()) == {"passed"}


def test_timeouts_leaks_and_retries_give_the_outcomes_that_nextest_gives(crate):
    settings = """
        [profile.default]
        leak-timeout = { period = "50ms", result = "fail" }
        [[profile.default.overrides]]
        filter = "test(hangs)"
        platform = "cfg(windows)"
        slow-timeout = "1h"
        [[profile.default.overrides]]
        filter = "test(=hangs_as_wanted)"
        slow-timeout = { period = "100ms", terminate-after = 1, on-timeout = "pass" }
        [[profile.default.overrides]]
        filter = "test(hangs)"
        platform = { host = "cfg(unix)" }
        slow-timeout = { period = "100ms", terminate-after = 2 }
        [[profile.default.overrides]]
        filter = "test(=flaky_forbidden)"
        flaky-result = "fail"
        [[profile.default.overrides]]
        filter = "test(flaky)"
        retries = { backoff = "fixed", count = 2, delay = "10ms" }
    """
    passes_on_third_attempt = "test $NEXTEST_ATTEMPT/$NEXTEST_TOTAL_ATTEMPTS = 3/3"
    commands = {
        "hangs": "sleep 60",
        "hangs_as_wanted": "sleep 60",
        "leaks": "sleep 60 &",
        "leaks_quietly": "sleep 60 >/dev/null 2>&1 &",
        "flaky": passes_on_third_attempt,
        "flaky_forbidden": passes_on_third_attempt,
        "flaky_always": "false",
    }
    crate.write(commands, settings)

    assert crate.run("--parts", 2, code=1) == {
        "hangs": "timed_out",
        "hangs_as_wanted": "passed",
        "leaks": "failed",
        "leaks_quietly": "passed",
        "flaky": "passed",
        "flaky_forbidden": "failed",
        "flaky_always": "failed",
    }
    assert crate.reasons["hangs"] == "ended after 200ms by the `slow-timeout` in .config/nextest.toml"
    assert crate.reasons["flaky"] == "passed on attempt 3 of 3"
    assert not crate.project.survivors()


def test_nextests_global_timeout_ends_the_suite(crate):
    crate.write({"a": "sleep 60", "b": "sleep 60"}, '[profile.default]\nglobal-timeout = "500ms"\n')

    assert crate.run("--parts", 1, code=1) == {"a": "timed_out", "b": "not_run"}
    assert "`global-timeout` in .config/nextest.toml" in crate.reasons["b"]


def test_a_test_sees_the_variables_and_arguments_that_nextest_gives_it(crate):
    settings = """
        nextest-version = { required = "0.9.50", recommended = "0.9.60" }
        [profile.base]
        retries = 4
        run-extra-args = ["--test-threads", "1"]
        [[profile.base.overrides]]
        filter = "all()"
        retries = 5
        [profile.ci]
        inherits = "base"
        test-threads = 3
        default-filter = "not test(left_out)"
        no-such-key = 1
        [[profile.ci.overrides]]
        filter = "default()"
        test-group = "one"
        [test-groups.one]
        max-threads = 1
    """
    dump = r"""
        env | grep -E '^(NEXTEST|CARGO_PKG|CARGO_MANIFEST)' | sed s/$NEXTEST_RUN_ID/ID/ | sort >seen
        tr '\0' ' ' </proc/$PPID/cmdline >>seen
    """
    commands = {"dumps": dump, "left_out": "false"}

    # An argument chooses the profile.
    crate.write(commands, settings, args=["-P", "ci"])
    assert crate.passes_under_nextest()
    seen_under_nextest = crate.take_lines("seen")
    assert crate.run() == {"dumps": "passed"}
    assert crate.take_lines("seen") == seen_under_nextest

    # Variables choose the profile, and override some of its settings.
    crate.write(commands, settings)
    crate.project.env.update(NEXTEST_PROFILE="ci", NEXTEST_RETRIES="1", NEXTEST_TEST_THREADS="5")
    assert crate.passes_under_nextest()
    seen_under_nextest = crate.take_lines("seen")
    crate.run()
    assert crate.take_lines("seen") == seen_under_nextest


def test_a_setup_script_runs_once_and_only_for_tests_that_need_it(crate):
    settings = """
        [scripts.setup.seed]
        command = ["sh", "-c", "echo seed$CARGO_PKG_NAME >>ran; sleep .2; echo SEED=ready >>$NEXTEST_ENV"]
        [scripts.setup.after]
        command = { command-line = "sh -c 'echo $WORD >>ran'", env = { WORD = "after" } }
        [scripts.setup.broken]
        command = "false"
        [scripts.setup.hangs]
        command = "sleep 60"
        slow-timeout = { period = "100ms", terminate-after = 1 }
        [[profile.default.scripts]]
        filter = "test(seeded)"
        setup = ["after", "seed"]
        [[profile.default.scripts]]
        filter = "test(blocked_1)"
        setup = "broken"
        [[profile.default.scripts]]
        filter = "test(blocked_2)"
        setup = "hangs"
    """
    commands = {
        **copies("seeded", 4, 'test "$SEED" = ready'),
        "plain": 'test -z "$SEED"',
        "blocked_1": "true",
        "blocked_2": "true",
    }
    crate.write(commands, ENABLE_SCRIPTS, settings)

    crate.run("--test", "demo plain")
    assert not crate.project.exists("ran")

    crate.run("-E", "not test(blocked)", "--parts", 3)
    assert crate.take_lines("ran") == ["seed", "after"]

    # No waiver excuses a failed set-up script.
    crate.project.write("waives.txt", "demo blocked_1 XFAIL\ndemo blocked_2 UNSTABLE\n")
    assert crate.run("-E", "test(blocked)", code=1) == {"blocked_1": "not_run", "blocked_2": "not_run"}
    assert crate.reasons == {
        "blocked_1": "set-up script broken of .config/nextest.toml exited with status 1",
        "blocked_2": "set-up script hangs of .config/nextest.toml was ended by its `slow-timeout`",
    }


def test_a_service_that_a_setup_script_starts_lasts_for_every_part(crate):
    crate.write_shell_script(
        "serve",
        """
        echo started >>ran
        setsid sleep 60 &
        echo SERVICE=$! >>$NEXTEST_ENV
        """,
    )
    settings = """
        [scripts.setup.serve]
        command = { command-line = "serve", relative-to = "workspace-root" }
        [[profile.default.scripts]]
        filter = "all()"
        setup = "serve"
    """
    # The parts go at different speeds, so that one is done while the other still needs the service.
    uses_service = """
        kill -0 $SERVICE
        if test $NEXTEST_TEST_GLOBAL_SLOT = 0; then sleep .3; else sleep 1; fi
        kill -0 $SERVICE
    """
    crate.write(copies("uses", 4, uses_service), ENABLE_SCRIPTS, settings)

    assert set(crate.run("--parts", 2, "--no-steal").values()) == {"passed"}
    assert crate.take_lines("ran") == ["started"]
    assert not crate.project.survivors()

    # Parts that run one after the other each start the service.
    assert set(crate.run("--parts", 2, "--jobs", 1, "--no-steal").values()) == {"passed"}
    assert crate.take_lines("ran") == ["started", "started"]


def test_target_runners_and_wrapper_scripts_nest_as_under_nextest(crate):
    # This program serves as both runner and wrapper. It appends its first argument to SEEN, which the tests print.
    crate.write_shell_script(
        "tools/mark",
        """
        export SEEN="$SEEN $1$SUFFIX"
        shift
        exec "$@"
        """,
    )
    print_marks = "echo $NEXTEST_TEST_NAME $SEEN >>seen"
    commands = {"bare": print_marks}
    settings = [ENABLE_SCRIPTS, "[[profile.default.scripts]]\nfilter = 'all()'\nlist-wrapper = 'ignore'"]
    for nesting in "ignore", "overrides-wrapper", "within-wrapper", "around-wrapper":
        test = nesting.replace("-", "_")
        commands[test] = print_marks
        settings.append(
            f"""
            [scripts.wrapper.{nesting}]
            command = {{ command-line = "tools/mark wrapper", relative-to = "workspace-root", env.SUFFIX = "!" }}
            target-runner = "{nesting}"
            [[profile.default.scripts]]
            filter = "test({test})"
            run-wrapper = "{nesting}"
            """
        )
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()

    def assert_both_use_the_runner_from(origin, args=()):
        crate.write(commands, *settings, args=args)
        assert crate.passes_under_nextest()
        seen_under_nextest = sorted(crate.take_lines("seen"))
        assert f"bare {origin}" in seen_under_nextest
        crate.run()
        assert sorted(crate.take_lines("seen")) == seen_under_nextest

    crate.project.write(".cargo/config.toml", "[target.'cfg(unix)']\nrunner = 'tools/mark file'\n")
    assert_both_use_the_runner_from("file")

    crate.project.env[f"CARGO_TARGET_{host.upper().replace('-', '_')}_RUNNER"] = "./tools/mark variable"
    assert_both_use_the_runner_from("variable")

    assert_both_use_the_runner_from("option", ["--config", f"target.{host}.runner=['tools/mark', 'option']"])


def test_a_setting_that_ci_run_cannot_honour_is_refused_by_name(crate):
    settings = """
        [scripts.setup.seed]
        command = "true"
        capture-stdout = true
        leak-timeout = { period = "1s", result = "fail" }
        [[profile.default.scripts]]
        filter = "all()"
        setup = "seed"
    """
    crate.write({"a": "true"}, ENABLE_SCRIPTS, settings)

    output = crate.project.call("--stage", "Unit", code=2)

    assert "`leak-timeout` of set-up script seed in .config/nextest.toml" in output.text


def test_a_suite_with_only_ignored_tests_is_red_as_under_nextest(crate):
    project = crate.project
    ignored_test = "#[test] #[ignore] fn a() {}\n"
    crate.write({})

    project.write("src/lib.rs", ignored_test)
    assert not crate.passes_under_nextest()
    assert crate.run(code=1) == {"a": "skipped"}

    project.write("src/lib.rs", ignored_test + "#[test] fn b() {}\n")
    assert project.run("-E", "test(=a)", code=1).faults == ["nothing-collected", "all-skipped"]

    project.write("src/lib.rs", ignored_test)
    project.env["NEXTEST_NO_TESTS"] = "pass"
    assert crate.run() == {"a": "skipped"}
