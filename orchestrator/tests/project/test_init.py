"""`init` in projects with no test-db, and what it does in every layout."""

import pytest
import yaml


@pytest.fixture
def bare(project):
    (project.root / "ci-run.yml").unlink()
    project.write("pyproject.toml", "")
    return project


def written(project):
    return yaml.safe_load((project.root / "ci-run.yml").read_text())


def test_a_pytest_project_runs_as_it_did_without_the_file(bare):
    bare.passing(3)
    before = bare.run().outcomes
    assert "ci-run check" in bare.call("init").stdout
    assert bare.json("check")["findings"] == []
    assert bare.run().outcomes == before != {}


def test_a_cargo_project_gets_nextest_at_its_root(bare):
    (bare.root / "pyproject.toml").rename(bare.root / "Cargo.toml")
    (bare.root / "tests/conftest.py").unlink()
    bare.call("init", "-C", "tests")
    assert written(bare)["suites"] == {"cargo": {"runner": "nextest"}}
    assert bare.json("check", "--static")["findings"] == []


def test_sglang_gets_a_stage_for_each_suite_and_backend(bare):
    calls = {
        "a": 'register_cuda_ci(5, stage="base-b", runner_config="2-gpu-large")\nregister_cpu_ci(1, "base-a-test-cpu")',
        "b": 'register_amd_ci(5, "base-b-test-2-gpu-large")\nregister_cpu_ci(1, "base-a-test-cpu", nightly=True)',
        "d": 'register_amd_ci(5, "old")\nregister_amd_ci(5, "old-amd")',
        "c": 'register_npu_ci(5, "", disabled="no runner")\nos.environ["CUDA_VISIBLE_DEVICES"] = "1"',
    }
    head = "import os, unittest\nregister_cuda_ci = register_cpu_ci = lambda *args, **more: None\n"
    body = (
        "class Test(unittest.TestCase):\n    def test_it(self): pass\nif __name__ == '__main__':\n    unittest.main()"
    )
    for name, call in calls.items():
        bare.write(f"test/registered/core/test_{name}.py", f"{head}{call}\n{body}")
    bare.call("init")
    assert {name: (one.get("gpus"), "on_demand" in one) for name, one in written(bare)["stages"].items()} == {
        "base-b-test-2-gpu-large": (2, False),
        "base-b-test-2-gpu-large-amd": (None, False),
        "old.amd": (None, False),
        "old-amd": (None, False),
        "base-a-test-cpu": (None, False),
        "base-a-test-cpu-nightly": (None, True),
    }
    assert written(bare)["needs"] == [{"exclusive": True, "tests": ["registered/core/test_c.py"]}]
    assert bare.json("check")["findings"] == []
    assert bare.run("--stage", "base-a-test-cpu").outcomes == {"registered/core/test_a.py": "passed"}


def test_only_files_that_set_a_mask_are_exclusive(bare):
    setting = [
        'NAME = "CUDA_VISIBLE_DEVICES"\nos.environ["HIP_VISIBLE_DEVICES"] = "1"',
        'env[VISIBLE_DEVICES] = "1,2"',
        'env = {**os.environ, "CUDA_VISIBLE_DEVICES": "0"}',
        "env = dict(os.environ, ZE_AFFINITY_MASK=one)",
        "monkeypatch.setenv(\n    'CUDA_VISIBLE_DEVICES', '0')",
        'os.system(f"CUDA_VISIBLE_DEVICES={n} serve")',
    ]
    reading = [
        'mask = os.environ["CUDA_VISIBLE_DEVICES"]',
        '"""Run with CUDA_VISIBLE_DEVICES=0,1."""\n# env["CUDA_VISIBLE_DEVICES"] = "1"',
        'os.environ["CUDA_VISIBLE_DEVICES"] = ""\nmonkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")',
        'assert seen == {"CUDA_VISIBLE_DEVICES": "0"}',
    ]
    for number, text in enumerate(setting + reading):
        bare.write(f"tests/it's: #1/test_{number}.py", text)
    bare.write(".venv/test_other.py", setting[0])
    bare.call("init")
    patterns = [f"tests/it's: #1/test_{number}.py::*" for number in range(len(setting))]
    assert written(bare)["needs"] == [{"exclusive": True, "tests": patterns}]


def test_a_mask_from_a_conftest_counts_for_the_tests_that_it_reaches(bare):
    sets = 'os.environ["CUDA_VISIBLE_DEVICES"] = "1"'
    conftests = {
        "auto": f"@pytest.fixture(autouse=True)\ndef pin(): {sets}",
        "doc": '"""Run with CUDA_VISIBLE_DEVICES=0."""',
        "hook": f"def pin(): {sets}\ndef pytest_configure(): pin()",
        "some": f"@pytest.fixture\ndef server(pin): pass\n@pytest.fixture\ndef pin(): {sets}",
        "top": sets,
    }
    for folder, text in conftests.items():
        bare.write(f"tests/{folder}/conftest.py", text)
        bare.write(f"tests/{folder}/deep/test_a.py", "def test_it(server): pass")
        bare.write(f"tests/{folder}/test_b.py", "def test_server(): pass")
    bare.call("init")
    patterns = ["tests/auto/*", "tests/hook/*", "tests/some/deep/test_a.py::*", "tests/top/*"]
    assert written(bare)["needs"] == [{"exclusive": True, "tests": patterns}]


@pytest.mark.parametrize("name", ["ci-run.yml", "ci/ci-run.yml"])
def test_it_never_overwrites_or_hides_a_project_file(bare, name):
    file = bare.write(name, "not: [even yaml")
    before = set(bare.root.rglob("*"))
    for folder in (".", "tests"):
        assert "exists" in bare.call("init", "-C", folder, code=2).stderr
    assert "pytest" in yaml.safe_load(bare.call("init", "--print").stdout)["suites"]
    assert (file.read_text(), set(bare.root.rglob("*"))) == ("not: [even yaml", before)


def test_a_folder_with_nothing_to_test_is_told_so(bare):
    (bare.root / "tests/conftest.py").unlink()
    assert "no Python file" in bare.call("init", code=2).stderr
    assert not (bare.root / "ci-run.yml").exists()
