"""`init` in projects with no lists, and what it does in every layout."""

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
        'assert seen == {"CUDA_VISIBLE_DEVICES": "0"}',
    ]
    for number, text in enumerate(setting + reading):
        bare.write(f"tests/it's: #1/test_{number}.py", text)
    bare.write(".venv/test_other.py", setting[0])
    bare.call("init")
    patterns = [f"tests/it's: #1/test_{number}.py::*" for number in range(len(setting))]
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
