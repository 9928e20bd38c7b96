"""Rust tests run as under nextest, and none passes by leaving early."""

import shutil

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("cargo-nextest"), reason="cargo-nextest is not installed")


@pytest.fixture
def crate(project):
    def make(source, manifest="", **suite):
        package = '[package]\nname = "demo"\nversion = "1.2.3"\nedition = "2021"\n[workspace]\n'
        project.write("Cargo.toml", package + manifest)
        project.write("src/lib.rs", source)
        project.configure(suites={"rs": {"runner": "nextest", **suite}})

    project.env.pop("CARGO_TARGET_DIR", None)
    project.env["RUST_BACKTRACE"] = "0"
    return make


def test_each_way_to_end(project, crate):
    crate(
        """
        #[test] fn a_leaks() { std::process::Command::new("sleep").arg("60").spawn().unwrap(); }
        #[test] fn aborts() { std::process::abort() }
        #[test] fn errs() -> Result<(), u8> { Err(7) }
        #[test] fn exits() { std::process::exit(0) }
        #[test] fn fails() { panic!("out of blocks") }
        #[test] #[ignore] fn ignored() { panic!() }
        #[test] #[should_panic] fn panics() { panic!() }
        """
    )
    said = project.run("--stage", "Unit", code=1)
    assert {name: (row["outcome"], row["reason"]) for name, row in said.rows.items()} == {
        "demo a_leaks": ("passed", None),
        "demo aborts": ("crashed", "killed by SIGABRT"),
        "demo errs": ("failed", "Error: 7"),
        "demo exits": ("crashed", "exited with status 0 before the test ended"),
        "demo fails": ("failed", "out of blocks"),
        "demo ignored": ("skipped", "ignored"),
        "demo panics": ("passed", None),
    }
    assert not project.survivors()


def test_a_test_gets_cargos_variables_its_parts_and_the_wrapper(project, crate):
    project.write(".cargo/config.toml", '[env]\nFROM_CONFIG = "yes"\nCI_RUN_PART = "overridden"\n')
    crate(
        """
        #[test] fn sees() {
            let var = |name| std::env::var(name).unwrap();
            assert_eq!([var("FROM_CONFIG"), var("WRAPPED"), var("CI_RUN_PART")], ["yes", "yes", "part0"]);
            assert_eq!([var("CARGO_PKG_VERSION"), var("NEXTEST_TEST_NAME")], ["1.2.3", "sees"]);
            assert!(var("LD_LIBRARY_PATH").contains("target/debug/deps"));
            assert!(std::path::Path::new("Cargo.toml").exists());
        }
        """,
        wrapper=["env", "WRAPPED=yes"],
    )
    assert project.run("--stage", "Unit").outcomes == {"demo sees": "passed"}


def test_filtersets_narrow_what_the_suites_own_args_select(project, crate):
    project.write(
        "tests/own.rs",
        """
        fn main() {
            let has = |flag| std::env::args().any(|arg| arg == flag);
            if has("--list") && !has("--ignored") { println!("fast with spaces: test") }
        }
        """,
    )
    source = "#[test] fn fast() {}\n#[test] fn fast_but_out() {}\n#[test] fn slow() {}\n"
    crate(source, '[[test]]\nname = "own"\nharness = false\n', args=["-E", "not test(out)"])
    kept = project.run("--stage", "Unit", "-E", "test(fast)").outcomes
    assert kept == {"demo fast": "passed", "demo::own fast with spaces": "passed"}
    assert "filterset" in project.call("--stage", "Unit", "-E", "test(", code=2).text


def test_a_build_failure_is_red_with_the_compilers_words(project, crate):
    crate("#[test] fn a() { no_such_function() }\n")
    assert "cannot find function `no_such_function`" in project.run("--stage", "Unit", code=1).text


def test_a_name_covers_the_same_tests_in_flags_waivers_and_entries(project, crate):
    crate("#[test] fn top() {}\nmod cache { #[test] fn evicts() {} }\n")
    project.write("tests/perf.rs", "#[test] fn speed() {}\n")
    suites = {"rs": {"runner": "nextest"}}
    for name, covered in {
        "demo": {"demo top", "demo cache::evicts"},
        "demo cache": {"demo cache::evicts"},
        "demo::perf": {"demo::perf speed"},
    }.items():
        project.configure(suites=suites)
        assert set(project.run("--stage", "Unit", "--test", name).outcomes) == covered
        waivers = project.write("waives.txt", f"{name} SKIP\n")
        outcomes = project.run("--stage", "Unit").outcomes
        assert {test for test, outcome in outcomes.items() if outcome == "waived"} == covered
        waivers.unlink()
        project.listing([name], suites=suites)
        assert set(project.run("--stage", "Unit").outcomes) == covered


@pytest.mark.parametrize("exact", [False, True])
def test_an_id_covers_its_numbered_copies(project, crate, exact):
    # A harness of the crate's own can list any ids.
    project.write(
        "tests/own.rs",
        r"""
        fn main() {
            let has = |flag| std::env::args().any(|arg| arg == flag);
            if has("--list") && !has("--ignored") { println!("t[x]: test\nt[x][#2]: test\nt[y]: test") }
        }
        """,
    )
    crate("", '[[test]]\nname = "own"\nharness = false\n')
    copies = {"demo::own t[x]", "demo::own t[x][#2]"}
    assert set(project.run("--stage", "Unit", "--test", "demo::own t[x]").outcomes) == copies
    suites = {"rs": {"runner": "nextest", "exact": exact}}
    project.listing(["demo::own t[x]"], suites=suites)
    assert set(project.run("--stage", "Unit").outcomes) == copies
    project.listing([*copies, "demo::own t[y]"], suites=suites)
    project.write("waives.txt", "demo::own t[x] SKIP\n")
    assert project.run("--stage", "Unit").outcomes == {**dict.fromkeys(copies, "waived"), "demo::own t[y]": "passed"}
