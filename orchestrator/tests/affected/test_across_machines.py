"""`--affected` with stored plans, a shared store, pipelines, ranks and Rust tests."""

import json
import shutil

import pytest
from changes import ONE, TWO
from scratch import results_in

USES = "test_a.py::test_uses"
BYSTANDER = "test_z.py::test_bystander"


@pytest.fixture(autouse=True)
def two_tests(project):
    project.write("tests/m.py", ONE)
    project.write("tests/test_a.py", "import m\ndef test_uses(): assert m.f() == 1")
    project.write("tests/test_z.py", "def test_bystander(): pass")


def test_another_checkout_reuses_the_store_and_a_pull_request_writes_only_its_own(project, store):
    project.env["CI_RUN_STORE"] = store
    project.run("--affected")
    other = shutil.copytree(project.root, project.new_folder() / "deeper/checkout", ignore=lambda *_: [".ci-run"])
    shutil.rmtree(project.root / "tests")
    project.root = other
    project.env["SCRATCH"] = str(other)
    project.write("tests/m.py", TWO)

    assert project.run("--affected", "--pull-request", 7, code=1).outcomes == {USES: "failed", BYSTANDER: "reused"}

    project.write("tests/m.py", ONE)
    assert project.run("--affected", "--pull-request", 8).outcomes[USES] == "reused"
    assert project.run("--affected", "--pull-request", 7).outcomes[USES] == "passed"


def test_the_parts_of_a_stored_plan_record_and_their_merge_accounts_for_every_test(project):
    assert "--run-id" in project.call("--affected", "--parts", 2, "--part", 0, code=2).stderr

    def run_in_parts(code):
        plan = project.new_folder() / "plan.json"
        plan.write_text(project.call("plan", "--affected", "--json").stdout)
        part = project.run("--plan", plan, "--part", 0, code=code)
        merged = project.new_folder()
        project.call("merge", part.folder, "--plan", plan, "--out", merged, code=code)
        return results_in(merged).outcomes

    run_in_parts(code=0)
    project.write("tests/m.py", TWO)

    assert run_in_parts(code=1) == {USES: "failed", BYSTANDER: "reused"}


def test_the_jobs_of_a_shared_run_follow_the_first_plan(project):
    project.env["CI_RUN_STORE"] = str(project.new_folder())

    def run_shared(run_id):
        for part in range(2):
            project.run("--affected", "--parts", 2, "--part", part, "--run-id", run_id)
        merged = project.new_folder()
        project.call("merge", "--run-id", run_id, "--out", merged)
        return results_in(merged).outcomes

    run_shared("first")
    project.write("tests/m.py", "def f(): return 3 - 2")

    assert run_shared("second") == {USES: "passed", BYSTANDER: "reused"}


def test_a_pipeline_reuses_passes_of_another_commit_and_gives_the_gpu_minutes_saved(project):
    project.configure(stage={"gpu": "H100", "gpus": 1})
    project.commit()
    flags = ["pipeline", "--affected", "--simulate-gpus", "H100:1", "--json"]
    project.call(*flags)
    project.write("tests/m.py", "def f(): return 3 - 2")
    project.commit()

    said = project.call(*flags)

    assert json.loads(said.stdout)["details"]["Unit-1"]["totals"] == {"passed": 1, "reused": 1}
    assert "--affected reused 1 test, which saved" in said.stderr and "GPU minutes" in said.stderr


def test_what_any_rank_used_counts(project):
    launcher = project.write_executable("launch", '#!/bin/sh\nRANK=0 "$@" &\nRANK=1 "$@"\nwait\n')
    project.write("tests/test_a.py", "import m, os\ndef test_uses(): assert os.environ['RANK'] == '0' or m.f() == 1")
    project.configure(suite={"ranks": 2, "wrapper": [str(launcher)]})
    project.run("--affected")
    project.write("tests/m.py", TWO)

    assert project.run("--affected", code=1).outcomes == {USES: "failed", BYSTANDER: "reused"}


def test_a_rust_test_depends_on_its_binary_and_its_files(project):
    project.write("Cargo.toml", '[package]\nname = "tiny"\nversion = "0.1.0"\nedition = "2021"\n[workspace]\n')
    project.write("src/lib.rs", '#[test] fn reads() { std::fs::read("data").unwrap(); }\n#[test] fn plain() {}')
    project.write("data", "1")
    project.configure(suites={"rust": {"runner": "nextest"}})
    project.env.pop("CARGO_TARGET_DIR", None)
    project.run("--affected")

    project.write("data", "2")
    assert sorted(project.run("--affected").outcomes.values()) == ["passed", "reused"]
    project.write("src/lib.rs", project.read("src/lib.rs").replace("plain() {}", "plain() { panic!() }"))
    assert sorted(project.run("--affected", code=1).outcomes.values()) == ["failed", "passed"]
