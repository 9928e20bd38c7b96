"""The nextest runner. Rust tests run as under `cargo nextest run`, but none passes by exiting early."""

import pytest
from crates import nextest_suites, write_package


def write_crate(project, library_source, more_manifest="", **suite):
    write_package(project, library_source, more_manifest)
    project.configure(suites=nextest_suites(**suite))


def write_custom_harness(project, names):
    """Writes the test binary `demo::own`, which lists tests with any names. Returns its section of the manifest."""
    listing = r"\n".join(f"{name}: test" for name in names)
    project.write(
        "tests/own.rs",
        f"""
        fn main() {{
            let has = |flag| std::env::args().any(|arg| arg == flag);
            if has("--list") && !has("--ignored") {{ println!("{listing}") }}
        }}
        """,
    )
    return '[[test]]\nname = "own"\nharness = false\n'


def run_stage(project, *args, **options):
    return project.run("--stage", "Unit", *args, **options)


def test_each_way_in_which_a_rust_test_can_end(project):
    write_crate(
        project,
        """
        #[test] fn a_leaks() { std::process::Command::new("sleep").arg("60").spawn().unwrap(); }
        #[test] fn aborts() { std::process::abort() }
        #[test] fn errs() -> Result<(), u8> { Err(7) }
        #[test] fn exits() { std::process::exit(0) }
        #[test] fn fails() { panic!("out of blocks") }
        #[test] #[ignore] fn ignored() { panic!() }
        #[test] #[should_panic] fn panics() { panic!() }
        """,
    )

    run = run_stage(project, code=1)

    assert {test: (row["outcome"], row["reason"]) for test, row in run.rows.items()} == {
        "demo a_leaks": ("passed", None),
        "demo aborts": ("crashed", "killed by SIGABRT"),
        "demo errs": ("failed", "Error: 7"),
        "demo exits": ("crashed", "exited with status 0 before the test ended"),
        "demo fails": ("failed", "out of blocks"),
        "demo ignored": ("skipped", "ignored"),
        "demo panics": ("passed", None),
    }
    assert not project.survivors()


def test_a_test_gets_the_variables_of_cargo_of_its_part_and_of_the_wrapper(project):
    project.write(".cargo/config.toml", '[env]\nFROM_CONFIG = "yes"\nCI_RUN_PART = "overridden"\n')
    write_crate(
        project,
        """
        #[test] fn sees() {
            let var = |name| std::env::var(name).unwrap();
            assert_eq!(var("FROM_CONFIG"), "yes");
            assert_eq!(var("WRAPPED"), "yes");
            assert_eq!(var("CI_RUN_PART"), "part0");
            assert_eq!(var("CARGO_PKG_VERSION"), "1.2.3");
            assert_eq!(var("NEXTEST_TEST_NAME"), "sees");
            assert!(var("LD_LIBRARY_PATH").contains("target/debug/deps"));
            assert!(std::path::Path::new("Cargo.toml").exists());
        }
        """,
        wrapper=["env", "WRAPPED=yes"],
    )

    assert run_stage(project).outcomes == {"demo sees": "passed"}


def test_a_filterset_narrows_what_the_suites_own_arguments_select(project):
    harness = write_custom_harness(project, ["fast with spaces"])
    library = """
        #[test] fn fast() {}
        #[test] fn fast_but_out() {}
        #[test] fn slow() {}
    """
    write_crate(project, library, harness, args=["-E", "not test(out)"])

    run = run_stage(project, "-E", "test(fast)")

    assert run.outcomes == {"demo fast": "passed", "demo::own fast with spaces": "passed"}
    assert "filterset" in project.call("--stage", "Unit", "-E", "test(", code=2).text


def test_a_build_failure_is_red_and_shows_the_compilers_message(project):
    write_crate(project, "#[test] fn a() { no_such_function() }\n")

    assert "cannot find function `no_such_function`" in run_stage(project, code=1).text


def test_a_name_covers_the_same_tests_in_a_flag_a_waiver_and_an_entry(project):
    write_package(project, "#[test] fn top() {}\nmod cache { #[test] fn evicts() {} }\n")
    project.write("tests/perf.rs", "#[test] fn speed() {}\n")
    tests_covered_by = {
        "demo": {"demo top", "demo cache::evicts"},
        "demo cache": {"demo cache::evicts"},
        "demo::perf": {"demo::perf speed"},
    }

    for name, covered in tests_covered_by.items():
        project.configure(suites=nextest_suites())
        assert set(run_stage(project, "--test", name).outcomes) == covered

        project.write("waives.txt", f"{name} SKIP\n")
        outcomes = run_stage(project).outcomes
        assert {test for test, outcome in outcomes.items() if outcome == "waived"} == covered
        project.remove("waives.txt")

        project.listing([name], suites=nextest_suites())
        assert set(run_stage(project).outcomes) == covered


@pytest.mark.parametrize("exact", [False, True])
def test_an_id_covers_its_numbered_copies_in_a_flag_an_entry_and_a_waiver(project, exact):
    write_crate(project, "", write_custom_harness(project, ["t[x]", "t[x][#2]", "t[y]"]))
    test = "demo::own t[x]"
    copies = {test, f"{test}[#2]"}
    other = "demo::own t[y]"

    assert set(run_stage(project, "--test", test).outcomes) == copies

    project.listing([test], suites=nextest_suites(exact=exact))
    assert set(run_stage(project).outcomes) == copies

    project.listing([*copies, other], suites=nextest_suites(exact=exact))
    project.write("waives.txt", f"{test} SKIP\n")
    assert run_stage(project).outcomes == {**dict.fromkeys(copies, "waived"), other: "passed"}
