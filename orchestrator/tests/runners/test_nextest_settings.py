"""nextest's settings and Cargo's target runner apply as they do under `cargo nextest run`."""

import shutil
import subprocess

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("cargo-nextest"), reason="cargo-nextest is not installed")

# Each Rust test hands its work to a shell, which keeps the crate small and the cases short.
SHELL = """
#[allow(dead_code)]
fn sh(line: &str) { assert!(std::process::Command::new("sh").args(["-ec", line]).status().unwrap().success()) }
"""
SCRIPTS = 'experimental = ["setup-scripts", "wrapper-scripts"]\n'


class Crate:
    def __init__(self, project):
        self.project = project
        self.args = []
        project.env = {name: value for name, value in project.env.items() if not name.startswith("NEXTEST")}
        project.env.pop("CARGO_TARGET_DIR", None)
        project.write("Cargo.toml", '[package]\nname = "demo"\nversion = "1.0.0"\nedition = "2021"\n[workspace]\n')

    def write(self, tests, settings="", args=(), head=""):
        source = "".join(f'#[test] fn {name}() {{ sh(r#"{line}"#) }}\n' for name, line in tests.items())
        self.project.write("src/lib.rs", SHELL + source)
        file = self.project.write(".config/nextest.toml", settings)
        file.write_text(head + file.read_text())
        self.args = list(args)
        self.project.configure(suites={"rs": {"runner": "nextest", "args": self.args}})

    def program(self, name, body):
        self.project.write(name, f"#!/bin/sh\n{body}\n").chmod(0o755)

    def nextest_passes(self):
        command = ["cargo", "nextest", "run", "--no-fail-fast", *self.args]
        return subprocess.run(command, cwd=self.project.root, env=self.project.env, capture_output=True).returncode == 0

    def run(self, *flags, code=0):
        rows = self.project.run("--stage", "Unit", *flags, code=code).rows
        self.reasons = {name.removeprefix("demo "): row["reason"] for name, row in rows.items()}
        return {name.removeprefix("demo "): row["outcome"] for name, row in rows.items()}

    def take_lines(self, name):
        file = self.project.root / name
        lines = file.read_text().splitlines()
        file.unlink()
        return lines


@pytest.fixture
def crate(project):
    return Crate(project)


def test_a_group_holds_across_parts_and_waiting_uses_no_timeout(crate):
    hold = "test $NEXTEST_TEST_GROUP$NEXTEST_TEST_GROUP_SLOT = gpu0; mkdir held; sleep 1.2; rmdir held"
    settings = """
        [test-groups]
        gpu = { max-threads = 1 }
        [[profile.default.overrides]]
        filter = "test(gpu_)"
        test-group = "gpu"
    """
    tests = {f"gpu_{number}": hold for number in range(3)}
    crate.write({**tests, "other": "test $NEXTEST_TEST_GROUP$NEXTEST_TEST_GROUP_SLOT = @globalnone"}, settings)
    # The first run builds, which the short timeout would not allow.
    crate.run("--test", "demo other")
    assert set(crate.run("--parts", 4, "--timeout", "3s").values()) == {"passed"}


def test_a_heavy_test_runs_alone_and_slots_are_not_shared(crate):
    light = "mkdir slot$NEXTEST_TEST_GLOBAL_SLOT; sleep .2; test ! -e heavy; rmdir slot$NEXTEST_TEST_GLOBAL_SLOT"
    heavy = "mkdir heavy; sleep .2; test ! -e slot0 -a ! -e slot1; rmdir heavy; test $NEXTEST_TEST_THREADS = 2"
    settings = """
        [profile.default]
        test-threads = 2
        [[profile.default.overrides]]
        filter = "test(heavy)"
        threads-required = "num-test-threads"
    """
    tests = {f"light_{number}": f"test $NEXTEST_TEST_GLOBAL_SLOT -lt 2; {light}" for number in range(6)}
    crate.write({**tests, "heavy_1": heavy, "heavy_2": heavy}, settings)
    assert set(crate.run("--parts", 4).values()) == {"passed"}


def test_limits_and_retries_end_tests_as_nextest_does(crate):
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
    third = "test $NEXTEST_ATTEMPT/$NEXTEST_TOTAL_ATTEMPTS = 3/3"
    cases = {
        "hangs": ("sleep 60", "timed_out"),
        "hangs_as_wanted": ("sleep 60", "passed"),
        "leaks": ("sleep 60 &", "failed"),
        "leaks_quietly": ("sleep 60 >/dev/null 2>&1 &", "passed"),
        "flaky": (third, "passed"),
        "flaky_forbidden": (third, "failed"),
        "flaky_always": ("false", "failed"),
    }
    crate.write({name: line for name, (line, _) in cases.items()}, settings)
    assert crate.run("--parts", 2, code=1) == {name: outcome for name, (_, outcome) in cases.items()}
    assert crate.reasons["hangs"] == "ended after 200ms by the `slow-timeout` in .config/nextest.toml"
    assert crate.reasons["flaky"] == "passed on attempt 3 of 3"
    assert not crate.project.survivors()


def test_the_global_timeout_ends_the_suite(crate):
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
    dump = r"(env | grep -E '^(NEXTEST|CARGO_PKG|CARGO_MANIFEST)' | sed s/$NEXTEST_RUN_ID/ID/ | sort; "
    dump += r"tr '\0' ' ' </proc/$PPID/cmdline) >seen"
    crate.write({"dumps": dump, "left_out": "false"}, settings, args=["-P", "ci"])
    assert crate.nextest_passes()
    theirs = crate.take_lines("seen")
    assert crate.run() == {"dumps": "passed"}
    assert crate.take_lines("seen") == theirs

    crate.write({"dumps": dump, "left_out": "false"}, settings)
    crate.project.env.update(NEXTEST_PROFILE="ci", NEXTEST_RETRIES="1", NEXTEST_TEST_THREADS="5")
    assert crate.nextest_passes()
    theirs = crate.take_lines("seen")
    crate.run()
    assert crate.take_lines("seen") == theirs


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
        filter = "test(doomed_1)"
        setup = "broken"
        [[profile.default.scripts]]
        filter = "test(doomed_2)"
        setup = "hangs"
    """
    tests = {f"seeded_{number}": 'test "$SEED" = ready' for number in range(4)}
    crate.write({**tests, "plain": 'test -z "$SEED"', "doomed_1": "true", "doomed_2": "true"}, settings, head=SCRIPTS)
    crate.run("--test", "demo plain")
    assert not (crate.project.root / "ran").exists()
    crate.run("-E", "not test(doomed)", "--parts", 3)
    assert crate.take_lines("ran") == ["seed", "after"]

    crate.project.write("waives.txt", "demo doomed_1 XFAIL\ndemo doomed_2 UNSTABLE\n")
    assert crate.run("-E", "test(doomed)", code=1) == {"doomed_1": "not_run", "doomed_2": "not_run"}
    assert crate.reasons == {
        "doomed_1": "set-up script broken of .config/nextest.toml exited with status 1",
        "doomed_2": "set-up script hangs of .config/nextest.toml was ended by its `slow-timeout`",
    }


def test_a_service_that_a_setup_script_starts_lasts_for_every_part(crate):
    crate.program("serve", "echo started >>ran; setsid sleep 60 & echo SERVICE=$! >>$NEXTEST_ENV")
    settings = """
        [scripts.setup.serve]
        command = { command-line = "serve", relative-to = "workspace-root" }
        [[profile.default.scripts]]
        filter = "all()"
        setup = "serve"
    """
    # The parts go at different speeds, so that one is done while the other still needs the service.
    use = "kill -0 $SERVICE; if test $NEXTEST_TEST_GLOBAL_SLOT = 0; then sleep .3; else sleep 1; fi; kill -0 $SERVICE"
    crate.write({f"uses_{number}": use for number in range(4)}, settings, head=SCRIPTS)
    assert set(crate.run("--parts", 2, "--no-steal").values()) == {"passed"}
    assert crate.take_lines("ran") == ["started"]
    assert not crate.project.survivors()

    assert set(crate.run("--parts", 2, "--jobs", 1, "--no-steal").values()) == {"passed"}
    assert crate.take_lines("ran") == ["started", "started"]


def test_target_runners_and_wrapper_scripts_nest_as_under_nextest(crate):
    crate.program("tools/mark", 'export SEEN="$SEEN $1$SUFFIX"; shift; exec "$@"')
    crate.project.write(".cargo/config.toml", "[target.'cfg(unix)']\nrunner = 'tools/mark file'\n")
    places = ["ignore", "overrides-wrapper", "within-wrapper", "around-wrapper"]
    settings = "[[profile.default.scripts]]\nfilter = 'all()'\nlist-wrapper = 'ignore'\n"
    for place in places:
        settings += f"""
            [scripts.wrapper.{place}]
            command = {{ command-line = "tools/mark wrapper", relative-to = "workspace-root", env.SUFFIX = "!" }}
            target-runner = "{place}"
            [[profile.default.scripts]]
            filter = "test({place.replace("-", "_")})"
            run-wrapper = "{place}"
        """
    tests = {name.replace("-", "_"): "echo $NEXTEST_TEST_NAME $SEEN >>seen" for name in [*places, "bare"]}
    host = subprocess.check_output(["rustc", "--print", "host-tuple"], text=True).strip()

    def assert_runner_is(word, args=()):
        crate.write(tests, settings, args, head=SCRIPTS)
        assert crate.nextest_passes()
        theirs = sorted(crate.take_lines("seen"))
        assert f"bare {word}" in theirs
        crate.run()
        assert sorted(crate.take_lines("seen")) == theirs

    assert_runner_is("file")
    crate.project.env[f"CARGO_TARGET_{host.upper().replace('-', '_')}_RUNNER"] = "./tools/mark variable"
    assert_runner_is("variable")
    assert_runner_is("option", ["--config", f"target.{host}.runner=['tools/mark', 'option']"])


def test_what_cannot_be_obeyed_is_refused_by_name(crate):
    settings = """
        [scripts.setup.seed]
        command = "true"
        capture-stdout = true
        leak-timeout = { period = "1s", result = "fail" }
        [[profile.default.scripts]]
        filter = "all()"
        setup = "seed"
    """
    crate.write({"a": "true"}, settings, head=SCRIPTS)
    said = crate.project.call("--stage", "Unit", code=2).text
    assert "`leak-timeout` of set-up script seed in .config/nextest.toml" in said


def test_a_suite_with_only_ignored_tests_is_red_as_under_nextest(crate):
    crate.write({})
    crate.project.write("src/lib.rs", "#[test] #[ignore] fn a() {}\n")
    assert not crate.nextest_passes()
    assert crate.run(code=1) == {"a": "skipped"}
    crate.project.write("src/lib.rs", "#[test] #[ignore] fn a() {}\n#[test] fn b() {}\n")
    assert crate.project.run("-E", "test(=a)", code=1).faults == ["nothing-collected", "all-skipped"]
    crate.project.write("src/lib.rs", "#[test] #[ignore] fn a() {}\n")
    crate.project.env["NEXTEST_NO_TESTS"] = "pass"
    assert crate.run() == {"a": "skipped"}
