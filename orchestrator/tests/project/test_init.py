"""`ci-run init` in pytest, Cargo and SGLang projects. test_tensorrt_llm.py covers TensorRT-LLM's layout."""

import pytest
import yaml
from sample_code import source


@pytest.fixture(autouse=True)
def without_project_file(project):
    project.remove("ci-run.yml")
    project.write("pyproject.toml", "")


def written_settings(project):
    return yaml.safe_load(project.read("ci-run.yml"))


def test_a_pytest_project_runs_as_it_did_without_a_project_file(project):
    project.passing(3)
    outcomes_before = project.run().outcomes
    assert outcomes_before != {}

    output = project.call("init")

    assert "ci-run check" in output.stdout
    assert project.json("check")["findings"] == []
    assert project.run().outcomes == outcomes_before


def test_a_cargo_project_gets_a_nextest_suite_at_its_root(project):
    (project.root / "pyproject.toml").rename(project.root / "Cargo.toml")
    project.remove("tests/conftest.py")

    project.call("init", "-C", "tests")

    assert written_settings(project)["suites"] == {"cargo": {"runner": "nextest"}}
    assert project.json("check", "--static")["findings"] == []


def write_sglang_test(project, name, *statements):
    head = """
        import os, unittest
        register_cuda_ci = register_amd_ci = register_cpu_ci = lambda *args, **more: None
    """
    tests = """
        class Test(unittest.TestCase):
            def test_it(self): pass
        if __name__ == "__main__":
            unittest.main()
    """
    project.write(f"test/registered/core/test_{name}.py", source(head, *statements, tests))


def test_sglang_gets_a_stage_for_each_suite_and_backend(project):
    write_sglang_test(
        project,
        "a",
        'register_cuda_ci(5, stage="base-b", runner_config="2-gpu-large")',
        'register_cpu_ci(1, "base-a-test-cpu")',
    )
    write_sglang_test(
        project,
        "b",
        'register_amd_ci(5, "base-b-test-2-gpu-large")',
        'register_cpu_ci(1, "base-a-test-cpu", nightly=True)',
    )
    write_sglang_test(
        project,
        "c",
        'register_npu_ci(5, "", disabled="no runner")',
        'os.environ["CUDA_VISIBLE_DEVICES"] = "1"',
    )
    write_sglang_test(project, "d", 'register_amd_ci(5, "old")', 'register_amd_ci(5, "old-amd")')

    project.call("init")

    stages = written_settings(project)["stages"]
    assert {name: stage.get("gpus", 1 if "gpu" in stage else None) for name, stage in stages.items()} == {
        "base-b-test-2-gpu-large": 2,
        "base-b-test-2-gpu-large-amd": 2,
        "old.amd": 1,
        "old-amd": 1,
        "base-a-test-cpu": None,
        "base-a-test-cpu-nightly": None,
    }
    assert [name for name, stage in stages.items() if "on_demand" in stage] == ["base-a-test-cpu-nightly"]
    assert written_settings(project)["needs"] == [{"exclusive": True, "tests": ["registered/core/test_c.py"]}]
    assert project.json("check")["findings"] == []
    assert project.run("--stage", "base-a-test-cpu").outcomes == {"registered/core/test_a.py": "passed"}


def test_sglangs_stages_get_the_hardware_and_timeouts_of_its_ci(project):
    project.write("scripts/ci/runner_configs.yml", "runner_configs: {1-gpu-small: {runs_on: 1-gpu-5090}}")
    project.write(".github/workflows/broken.yml", "jobs: [")
    project.write(
        ".github/workflows/tests.yml",
        r"""
        jobs:
          soak:
            uses: ./.github/workflows/stage.yml
            with: {self_name: soak, runner_config: 8-gpu-h200}
          rocm:
            strategy: {matrix: {runner: [linux-mi35x-gpu-2]}}
            runs-on: ${{ matrix.runner }}
            steps:
              - run: |
                  python3 run_suite.py --hw amd \
                    --suite soak --timeout-per-file 9000
        """,
    )
    write_sglang_test(project, "a", 'register_cuda_ci(60, "a-1-gpu-small")', 'register_amd_ci(5, "a-1-gpu-small")')
    write_sglang_test(project, "b", 'register_cuda_ci(7200, "soak")', 'register_amd_ci(5, "soak")')
    write_sglang_test(project, "c", 'register_cuda_ci(5, "soak")')

    project.call("init")

    stages = written_settings(project)["stages"]
    assert {name: (stage["gpu"], stage.get("gpus", 1), stage["timeout"]) for name, stage in stages.items()} == {
        "a-1-gpu-small": ("RTX-5090", 1, "31m"),
        "soak": ("H200", 8, "180m"),
        "a-1-gpu-small-amd": ("AMD", 1, "31m"),
        "soak-amd": ("MI35X", 2, "150m"),
    }
    assert "needs 8 x H200" in project.run("--stage", "soak", "--simulate-gpus", "A10:8", code=3).text
    project.env["HIP_VISIBLE_DEVICES"] = "0,1"
    assert project.run("--stage", "soak-amd").outcomes == {"registered/core/test_b.py": "passed"}


def test_only_files_that_choose_their_own_gpus_are_marked_exclusive(project):
    choosing_gpus = [
        'NAME = "CUDA_VISIBLE_DEVICES"\nos.environ["HIP_VISIBLE_DEVICES"] = "1"',
        'env[VISIBLE_DEVICES] = "1,2"',
        'env = {**os.environ, "CUDA_VISIBLE_DEVICES": "0"}',
        "env = dict(os.environ, ZE_AFFINITY_MASK=one)",
        "monkeypatch.setenv(\n    'CUDA_VISIBLE_DEVICES', '0')",
        'os.system(f"CUDA_VISIBLE_DEVICES={n} serve")',
    ]
    harmless = [
        'mask = os.environ["CUDA_VISIBLE_DEVICES"]',
        '"""Run with CUDA_VISIBLE_DEVICES=0,1."""\n# env["CUDA_VISIBLE_DEVICES"] = "1"',
        'os.environ["CUDA_VISIBLE_DEVICES"] = ""\nmonkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")',
        'assert seen == {"CUDA_VISIBLE_DEVICES": "0"}',
    ]
    # The folder's name needs quoting in YAML.
    folder = "tests/it's: #1"
    for number, code in enumerate(choosing_gpus + harmless):
        project.write(f"{folder}/test_{number}.py", code)
    project.write(".venv/test_other.py", choosing_gpus[0])

    project.call("init")

    patterns = [f"{folder}/test_{number}.py::*" for number in range(len(choosing_gpus))]
    assert written_settings(project)["needs"] == [{"exclusive": True, "tests": patterns}]


def test_a_conftest_that_chooses_gpus_marks_the_tests_that_it_affects_exclusive(project):
    choose_gpu = 'os.environ["CUDA_VISIBLE_DEVICES"] = "1"'
    pin = f"def pin(): {choose_gpu}"
    conftest_of_folder = {
        "auto": source("@pytest.fixture(autouse=True)", pin),
        "doc": '"""Run with CUDA_VISIBLE_DEVICES=0."""',
        "hook": source(pin, "def pytest_configure(): pin()"),
        "some": source("@pytest.fixture", "def server(pin): pass", "@pytest.fixture", pin),
        "top": choose_gpu,
    }
    for folder, conftest in conftest_of_folder.items():
        project.write(f"tests/{folder}/conftest.py", conftest)
        project.write(f"tests/{folder}/deep/test_a.py", "def test_it(server): pass")
        project.write(f"tests/{folder}/test_b.py", "def test_server(): pass")

    project.call("init")

    patterns = ["tests/auto/*", "tests/hook/*", "tests/some/deep/test_a.py::*", "tests/top/*"]
    assert written_settings(project)["needs"] == [{"exclusive": True, "tests": patterns}]


@pytest.mark.parametrize("name", ["ci-run.yml", "ci/ci-run.yml"])
def test_init_never_overwrites_or_shadows_a_project_file(project, name):
    project.write(name, "not: [even yaml")
    paths_before = set(project.root.rglob("*"))

    for folder in ".", "tests":
        assert "exists" in project.call("init", "-C", folder, code=2).stderr
    printed = project.call("init", "--print").stdout

    assert "pytest" in yaml.safe_load(printed)["suites"]
    assert project.read(name) == "not: [even yaml"
    assert set(project.root.rglob("*")) == paths_before


def test_init_refuses_a_folder_with_nothing_to_test(project):
    project.remove("tests/conftest.py")

    assert "no Python file" in project.call("init", code=2).stderr
    assert not project.exists("ci-run.yml")
