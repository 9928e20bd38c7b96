"""A checkout with TensorRT-LLM's layout, from `ci-run init` to a run."""

import json
import subprocess

import pytest
import yaml

LISTS_FOLDER = "tests/integration/test_lists"

# The stage tables of jenkins/L0_Test.groovy, with rows that are commented out and strings that look like comments.
JENKINS_PIPELINE = """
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
RAY_STAGE = "DGX_B200-4_GPUs-PyTorch-Ray-DeepSeek-Post-Merge"
CONFTEST = "def pytest_addoption(parser): parser.addoption('--run-ray', action='store_true')"

FP8 = "accuracy/test_llm.py::test_auto[fp8]"
FP4 = "accuracy/test_llm.py::test_auto[fp4]"
RAY = "accuracy/test_llm.py::test_ray"
IMPORT = "accuracy/test_llm.py::test_import"
SMALL_GEMM = "unittest/kernels/test_gemm.py::test_small"
LARGE_GEMM = "unittest/kernels/test_gemm.py::test_large"
GEMM_SHAPES = "unittest/kernels/test_gemm.py::test_shapes"


def write_integration_tests(project):
    project.write("tests/integration/defs/conftest.py", CONFTEST)
    project.write("tests/integration/defs/pytest.ini", "[pytest]")
    # TensorRT-LLM runs its unit tests through this wrapper. ci-run runs them directly.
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


def write_unit_tests(project):
    """The tests import a module through pytest.ini, one from their root, and one through the caller's PYTHONPATH."""
    project.write("tests/unittest/conftest.py", CONFTEST)
    project.write("tests/unittest/pytest.ini", "[pytest]\npythonpath = extra\nmarkers =\n part0\n part1\n cpu_only")
    project.write("tests/unittest/extra/from_ini.py", "")
    project.write("tests/unittest/utils/util.py", "")
    project.write("elsewhere/callers.py", "")
    project.env["PYTHONPATH"] = str(project.root / "elsewhere")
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


def list_block(entries, gpu_count, gpu=None, **terms):
    wildcards = {"linux_distribution_name": "ubuntu*"}
    if gpu:
        wildcards["gpu"] = gpu
    ranges = {"system_gpu_count": {"gte": gpu_count, "lte": gpu_count}}
    return {"condition": {"ranges": ranges, "wildcards": wildcards, "terms": terms}, "tests": entries}


def write_lists(project):
    single_gpu_entries = [f"{FP8} TIMEOUT (90)", FP4, 'unittest/kernels -m "part0"', 'unittest/kernels -m "part1"']
    ray_terms = {"stage": "post_merge", "backend": "pytorch", "orchestrator": "ray", "auto_trigger": "deepseek"}
    blocks_of_context = {
        "l0_b200": [
            list_block(single_gpu_entries, gpu_count=1, gpu=["*b100*", "*b200*"], backend="pytorch"),
            list_block([RAY, "unittest/kernels -k large"], gpu_count=4, gpu="*b200*", **ray_terms),
        ],
        "l0_cpu": [list_block([IMPORT, "unittest/kernels"], gpu_count=0, backend="generic")],
        "l0_gb202": [list_block([FP4], gpu_count=1, gpu="*gb202*")],
        "l0_sanity_check": [list_block(["unittest/kernels"], gpu_count=1, gpu=["*gb202*", "*h100*"])],
    }
    for context, blocks in blocks_of_context.items():
        project.write(f"{LISTS_FOLDER}/test-db/{context}.yml", yaml.safe_dump({"version": "0.0.1", context: blocks}))
    project.write(f"{LISTS_FOLDER}/waives.txt", f"full:sm100/{FP4} SKIP (bug)")


@pytest.fixture
def checkout(project):
    """The project, laid out as TensorRT-LLM is, with no project file."""
    project.remove("ci-run.yml")
    project.remove("tests/conftest.py")
    write_integration_tests(project)
    write_unit_tests(project)
    write_lists(project)
    project.write("jenkins/L0_Test.groovy", JENKINS_PIPELINE)
    return project


def init(checkout):
    """Runs `init` from a subfolder, and returns the stages that it wrote."""
    checkout.call("init", "-C", "tests/unittest")
    return yaml.safe_load(checkout.read("ci-run.yml"))["stages"]


def test_stages_come_from_the_rows_of_the_jenkins_tables_that_are_in_use(checkout):
    stages = init(checkout)

    assert {name: (stage["context"], stage.get("splits", 1)) for name, stage in stages.items()} == {
        "DGX_B200-PyTorch": ("l0_b200", 2),
        "CPU-Generic": ("l0_cpu", 1),
        "RTX5090-OnDemand-1": ("l0_gb202", 1),
        RAY_STAGE: ("l0_b200", 3),
        "H100-SanityCheck": ("l0_sanity_check", 1),
    }
    on_demand = {name for name, stage in stages.items() if "on_demand" in stage}
    assert on_demand == {"RTX5090-OnDemand-1", "H100-SanityCheck"}
    assert "Left out: DGX_B200-CPP" in checkout.read("ci-run.yml")
    assert checkout.json("check", "--static")["findings"] == []
    assert checkout.json("check")["findings"] == []


def test_without_the_jenkins_tables_every_block_of_the_lists_gets_a_stage(checkout):
    checkout.remove("jenkins/L0_Test.groovy")

    stages = init(checkout)

    assert list(stages) == [
        "B200-PyTorch",
        "B200-4_GPUs-PyTorch-DeepSeek-Ray-Post-Merge",
        "CPU-Generic",
        "GB202",
        "H100-SanityCheck",
    ]
    assert checkout.json("check", "--static")["findings"] == []


def test_a_stage_runs_the_tests_that_its_name_implies(checkout):
    init(checkout)

    def outcomes(stage):
        return checkout.run("--stage", stage, "--simulate-gpus", "B200:4").outcomes

    assert outcomes("DGX_B200-PyTorch") == {FP8: "passed", FP4: "waived", SMALL_GEMM: "passed", LARGE_GEMM: "passed"}
    assert outcomes(RAY_STAGE) == {RAY: "passed", LARGE_GEMM: "passed"}
    assert outcomes("CPU-Generic-1") == {IMPORT: "passed", GEMM_SHAPES: "passed"}


@pytest.mark.parametrize("key", ["unittest/kernels", "test_unittests.py::test_unittests_v2[unittest/kernels]"])
def test_the_recorded_duration_of_a_folder_entry_is_spread_over_its_tests(checkout, key):
    init(checkout)
    checkout.write("tests/integration/defs/.test_durations", json.dumps({key: 900}))

    parts = checkout.json("plan", "--stage", "H100-SanityCheck", "--parts", 3)["parts"]

    assert [part["estimate_s"] for part in parts] == pytest.approx([300] * 3, abs=5)


def add_jenkins_stage(checkout, name, context, entries, gpu_count):
    lists = {"version": "0.0.1", context: [list_block(entries, gpu_count)]}
    checkout.write(f"{LISTS_FOLDER}/test-db/{context}.yml", yaml.safe_dump(lists))
    call = f'tables += buildStageConfigs("{name}", "any", "{context}", 1, {gpu_count})'
    checkout.write("jenkins/L0_Test.groovy", f"{checkout.read('jenkins/L0_Test.groovy')}\n{call}\n")


def test_stages_of_several_nodes_start_their_tasks_through_srun(checkout):
    add_jenkins_stage(checkout, "GB200-8_GPUs-2_Nodes", "l0_gb200_multi_nodes", [FP8], 8)
    add_jenkins_stage(checkout, "GB200-16_GPUs-4_Nodes", "l0_ctx2_node1_gpu4_gen1_node2_gpu8", [FP8], 16)
    add_jenkins_stage(checkout, "GB300-8_GPUs-2_Nodes", "l0_ctx1_node1_gpu1_gen1_node1_gpu4", [FP8], 8)

    stages = init(checkout)

    one_server = stages["GB200-8_GPUs-2_Nodes"]
    assert (one_server["nodes"], one_server["gpus"]) == (2, 8)
    assert one_server.keys().isdisjoint({"on_demand", "ranks"})
    assert (one_server["wrapper"][0], one_server["wrapper"][-1]) == ("srun", "trtllm-llmapi-launch")
    roles = stages["GB200-16_GPUs-4_Nodes"]
    assert (roles["nodes"], roles["ranks"]) == (4, 5)
    assert stages["GB300-8_GPUs-2_Nodes"]["wrapper"] == roles["wrapper"]
    assert checkout.json("check", "--static")["findings"] == []

    # This srun prints the role and where it would run. It fails in the last role.
    srun = """
        #!/bin/sh
        echo $RANK $DISAGG_SERVING_TYPE $4 $5 $6 $7
        test $DISAGG_SERVING_TYPE != CTX_1
    """
    checkout.prepend_path(checkout.write_executable("tools/srun", srun).parent)
    done = subprocess.run(
        [*roles["wrapper"], "pytest"], env=checkout.env | roles["env"], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert sorted(done.stdout.splitlines()) == [
        "0 BENCHMARK --relative=0 --nodes=1 --ntasks=1 --ntasks-per-node=1",
        "1 DISAGG_SERVER --relative=0 --nodes=1 --ntasks=1 --ntasks-per-node=1",
        "2 GEN_0 --relative=0 --nodes=2 --ntasks=8 --ntasks-per-node=4",
        "3 CTX_0 --relative=2 --nodes=1 --ntasks=4 --ntasks-per-node=4",
        "4 CTX_1 --relative=3 --nodes=1 --ntasks=4 --ntasks-per-node=4",
    ]


# Makes a test of each line of --test-list that names `test_perf`, and deselects the tests that are not listed.
GENERATING_CONFTEST = """
import pytest

def pytest_addoption(parser):
    for flag in "--run-ray", "--perf":
        parser.addoption(flag, action="store_true")
    for option in "--test-list", "--output-dir", "--perf-log-formats":
        parser.addoption(option)

class Parent(pytest.Item):
    obj = None
    def runtest(self): pass

def measure(request):
    with open(request.config.getoption("--output-dir") + "/results.csv", "a") as results:
        print(request.node.name, file=results)
    assert "slow" not in request.node.name

@pytest.hookimpl(tryfirst=True, hookwrapper=True)
def pytest_collection_modifyitems(session, config, items):
    if config.getoption("--perf"):
        listed = open(config.getoption("--test-list")).read().splitlines()
        for line in listed:
            path, _, name = line.partition("::")
            if name.startswith("test_perf["):
                parent = Parent.from_parent(session, name=path, nodeid=path)
                items.append(pytest.Function.from_parent(parent, name=name, callobj=measure))
        items[:] = [item for item in items if item.nodeid in listed]
    yield
    for item in items:
        item._nodeid = item.nodeid
"""


def test_tests_that_are_generated_from_the_list_are_planned_and_run(checkout):
    fast, slow, waived, other = [f"perf/test_perf.py::test_perf[{name}]" for name in ("a-len:8,8", "slow", "b", "c")]
    checkout.write("tests/integration/defs/conftest.py", GENERATING_CONFTEST)
    checkout.write("tests/integration/defs/perf/test_perf.py", "")
    checkout.write(f"{LISTS_FOLDER}/waives.txt", f"{waived} SKIP (bug)")
    add_jenkins_stage(checkout, "H100-Perf", "l0_perf", [f"{fast} TIMEOUT (90)", slow, waived, FP8], 1)
    add_jenkins_stage(checkout, "A10-Perf", "l0_perf_small", [other], 1)
    init(checkout)

    run = checkout.run("--stage", "H100-Perf", "--parts", 2, "--simulate-gpus", "H100:2", code=1)

    assert run.outcomes == {fast: "passed", slow: "failed", waived: "waived", FP8: "passed"}
    measured = [line for file in run.folder.glob("part*/artifacts/results.csv") for line in file.read_text().split()]
    assert sorted(measured) == ["test_perf[a-len:8,8]", "test_perf[slow]"]
    assert checkout.json("which", other)["stages"] == ["A10-Perf-1"]
    assert checkout.json("check", "--static")["findings"] == []


def test_suite_args_for_a_suite_that_does_not_exist_are_refused(project):
    project.configure(stage={"suite_args": {"pi": ["-q"]}})

    assert "names no pytest suite" in project.call("plan", code=2).stderr
