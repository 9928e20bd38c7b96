"""A checkout in TensorRT-LLM's layout, from `init` to a run."""

import json

import pytest
import yaml

LISTS = "tests/integration/test_lists"
PIPELINE = """
    def clean() { sh "rm -rf **/*.xml http://host" } // it's no comment in there
    tables = [
        "DGX_B200-PyTorch-1": ["auto:b200", "l0_b200", 1, 2, 1, 1, true],
        'DGX_B200-PyTorch-2' : ['auto:b200', 'l0_b200', 2, 2], // the rest
        // "A10-PyTorch-1": ["a10", "l0_b200", 1, 1],
        /* "A30-PyTorch-1": ["a30", "l0_b200", 1, 1],
         */
        "DGX_B200-CPP-1": ["auto:b200", "l0_b200", 1, 1],
        "CPU-Generic-1": ["cpu", "l0_cpu", 1, 1],
        "RTX5090-OnDemand-1": ["rtx", "l0_gb202", 1, 1],
        "RTX5090-OnDemand-2": ["rtx", "l0_gone", 1, 1],
    ]
    tables += buildStageConfigs(
        "DGX_B200-4_GPUs-PyTorch-Ray-DeepSeek-Post-Merge-{split}_of_8", // the name
        "auto:b200", "l0_b200", 3, 4, 1
    )
    // tables += buildStageConfigs("H20-PyTorch", "h20", "l0_b200", 1, 1, 1)
    runList(pipeline, "l0_sanity_check")
"""
KERNELS = [f"unittest/kernels/test_gemm.py::test_{name}" for name in ("small", "large")]


def block(tests, gpus, gpu=None, **terms):
    wildcards = {"linux_distribution_name": "ubuntu*", **({"gpu": gpu} if gpu else {})}
    ranges = {"system_gpu_count": {"gte": gpus, "lte": gpus}}
    return {"condition": {"ranges": ranges, "wildcards": wildcards, "terms": terms}, "tests": tests}


@pytest.fixture
def checkout(project):
    (project.root / "ci-run.yml").unlink()
    (project.root / "tests/conftest.py").unlink()
    ray = "def pytest_addoption(parser): parser.addoption('--run-ray', action='store_true')"
    project.write("tests/integration/defs/conftest.py", ray)
    project.write("tests/integration/defs/pytest.ini", "[pytest]")
    project.write("tests/integration/defs/test_unittests.py", "def test_unittests_v2(): assert False")
    project.write(
        "tests/integration/defs/accuracy/test_llm.py",
        """
        import pytest
        @pytest.mark.parametrize("kind", ["fp8", "fp4"])
        def test_auto(kind): pass
        def test_ray(request): assert request.config.getoption("--run-ray")
        def test_import(): pass
        """,
    )
    project.write("tests/unittest/conftest.py", ray)
    project.write("tests/unittest/pytest.ini", "[pytest]\npythonpath = extra\nmarkers =\n part0\n part1\n cpu_only")
    project.write("tests/unittest/extra/from_ini.py", "")
    project.write("tests/unittest/utils/util.py", "")
    project.env["PYTHONPATH"] = str(project.write("elsewhere/callers.py", "").parent)
    project.write(
        "tests/unittest/kernels/test_gemm.py",
        """
        import subprocess, sys, pytest, from_ini
        @pytest.mark.part0
        def test_small(): subprocess.run([sys.executable, "-c", "import utils.util, callers"], cwd="/", check=True)
        @pytest.mark.part1
        def test_large(): pass
        @pytest.mark.part0
        @pytest.mark.cpu_only
        def test_shapes(): pass
        """,
    )
    auto, parts = "accuracy/test_llm.py::test_auto", [f'unittest/kernels -m "part{n}"' for n in (0, 1)]
    ray_terms = {"stage": "post_merge", "backend": "pytorch", "orchestrator": "ray", "auto_trigger": "deepseek"}
    contexts = {
        "l0_b200": [
            block([f"{auto}[fp8] TIMEOUT (90)", f"{auto}[fp4]", *parts], 1, ["*b100*", "*b200*"], backend="pytorch"),
            block(["accuracy/test_llm.py::test_ray", "unittest/kernels -k large"], 4, "*b200*", **ray_terms),
        ],
        "l0_cpu": [block(["accuracy/test_llm.py::test_import", "unittest/kernels"], 0, backend="generic")],
        "l0_gb202": [block([f"{auto}[fp4]"], 1, "*gb202*")],
        "l0_sanity_check": [block(["unittest/kernels"], 1, ["*gb202*", "*h100*"])],
    }
    for name, blocks in contexts.items():
        project.write(f"{LISTS}/test-db/{name}.yml", yaml.safe_dump({"version": "0.0.1", name: blocks}))
    project.write(f"{LISTS}/waives.txt", f"full:sm100/{auto}[fp4] SKIP (bug)")
    project.write("jenkins/L0_Test.groovy", PIPELINE)
    return project


def stages(checkout):
    checkout.call("init", "-C", "tests/unittest")
    return yaml.safe_load((checkout.root / "ci-run.yml").read_text())["stages"]


def test_stages_come_from_the_live_rows_of_the_tables(checkout):
    found = stages(checkout)
    assert {name: (one["context"], one.get("splits", 1), "on_demand" in one) for name, one in found.items()} == {
        "DGX_B200-PyTorch": ("l0_b200", 2, False),
        "CPU-Generic": ("l0_cpu", 1, False),
        "RTX5090-OnDemand-1": ("l0_gb202", 1, True),
        "DGX_B200-4_GPUs-PyTorch-Ray-DeepSeek-Post-Merge": ("l0_b200", 3, False),
        "H100-SanityCheck": ("l0_sanity_check", 1, True),
    }
    assert "Left out: DGX_B200-CPP" in (checkout.root / "ci-run.yml").read_text()
    assert checkout.json("check", "--static")["findings"] == checkout.json("check")["findings"] == []


def test_with_no_tables_every_block_gets_a_stage(checkout):
    (checkout.root / "jenkins/L0_Test.groovy").unlink()
    names = ["B200-PyTorch", "B200-4_GPUs-PyTorch-DeepSeek-Ray-Post-Merge", "CPU-Generic", "GB202", "H100-SanityCheck"]
    assert list(stages(checkout)) == names
    assert checkout.json("check", "--static")["findings"] == []


def test_a_stage_runs_what_its_name_means(checkout):
    stages(checkout)

    def run(stage):
        return checkout.run("--stage", stage, "--simulate-gpus", "B200:4").outcomes

    auto = {"accuracy/test_llm.py::test_auto[fp8]": "passed", "accuracy/test_llm.py::test_auto[fp4]": "waived"}
    assert run("DGX_B200-PyTorch") == {**auto, **dict.fromkeys(KERNELS, "passed")}
    on_ray = ["accuracy/test_llm.py::test_ray", KERNELS[1]]
    assert run("DGX_B200-4_GPUs-PyTorch-Ray-DeepSeek-Post-Merge") == dict.fromkeys(on_ray, "passed")
    on_cpu = ["accuracy/test_llm.py::test_import", "unittest/kernels/test_gemm.py::test_shapes"]
    assert run("CPU-Generic-1") == dict.fromkeys(on_cpu, "passed")


@pytest.mark.parametrize("key", ["{}", "test_unittests.py::test_unittests_v2[{}]"])
def test_the_time_of_an_entry_is_spread_over_its_tests(checkout, key):
    stages(checkout)
    checkout.write("tests/integration/defs/.test_durations", json.dumps({key.format("unittest/kernels"): 900}))
    parts = checkout.json("plan", "--stage", "H100-SanityCheck", "--parts", 3)["parts"]
    assert [part["estimate_s"] for part in parts] == pytest.approx([300] * 3, abs=5)


def test_arguments_for_a_suite_that_does_not_exist_are_refused(project):
    project.configure(stage={"suite_args": {"pi": ["-q"]}})
    assert "names no pytest suite" in project.call("plan", code=2).stderr
