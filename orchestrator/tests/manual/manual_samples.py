"""The sample projects in which the manual's commands run. Each function fills a shell's empty folder.

Starting pytest costs half a second of CPU, so a sample uses the script runner unless its pages are about pytest.
"""

import json
import sys
import threading

import manual_server
from manual_pages import DOCS, blocks
from manual_shell import Shell
from opensearch_stand_in import OpenSearchStandIn
from scratch import FIXTURES

PASSING_SCRIPT = """
    if __name__ == "__main__":
        assert 1 + 1 == 2
"""


def empty(shell: Shell) -> None:
    """For a page that creates all its files itself."""


def tutorial(shell: Shell) -> None:
    """The project as it stands at the end of the tutorial."""
    for block in blocks(DOCS / "start/tutorial.md"):
        shell.save(block)


def plain_pytest(shell: Shell) -> None:
    """A pytest project with no project file."""
    shell.write("pytest.ini", "[pytest]\n")
    shell.write(
        "tests/test_itertools.py",
        """
        def test_partition():
            pass

        def test_unique():
            pass
        """,
    )


def order_dependent(shell: Shell) -> None:
    """One test leaves state behind that makes the next one fail."""
    shell.write("ci-run.yml", "suites: {python: {root: tests}}\nstages: {CPU: {}}\n")
    shell.write(
        "tests/test_cache.py",
        """
        CACHE = {}

        def test_stores():
            CACHE["key"] = "value"

        def test_starts_empty():
            assert len(CACHE) == 0
        """,
    )


def red_branch(shell: Shell) -> None:
    """A branch that breaks one test, of a main branch on which another is broken already."""
    shell.write("ci-run.yml", "suites: {python: {root: tests}}\nstages: {CPU: {}}\n")
    shell.write(".gitignore", "__pycache__\n")
    shell.write(
        "tests/test_model.py",
        """
        import model

        def test_context():
            assert model.CONTEXT == 4096

        def test_tokenizer():
            assert model.VOCABULARY == 32000
        """,
    )
    shell.write("tests/model.py", "CONTEXT = 4096\nVOCABULARY = 31999\n")
    shell.run("git init -q -b main && git add . && git commit -qm 'Add the model' && git checkout -qb faster")
    shell.write("tests/model.py", "CONTEXT = 2048\nVOCABULARY = 31999\n")
    shell.run("git commit -qam 'Shorten the context'")


def two_scripts(shell: Shell) -> None:
    """The stage `CPU`, whose list names two passing scripts."""
    shell.write("ci-run.yml", "suites: {scripts: {runner: script, root: tests}}\nstages: {CPU: {context: l0}}\n")
    shell.write(
        "test-db/l0.yml",
        """
        version: 0.0.1
        l0:
        - condition:
            terms: {stage: pre_merge}
          tests:
          - test_api.py
          - test_sampling.py
        - condition:
            terms: {stage: post_merge}
          tests:
          - test_sampling.py
        """,
    )
    shell.write("tests/test_api.py", PASSING_SCRIPT)
    shell.write("tests/test_sampling.py", PASSING_SCRIPT)


def many_stages(shell: Shell) -> None:
    """The two scripts in git, with durations and GPU stages. `kernels/` has changed since `origin/main`."""
    two_scripts(shell)
    shell.write(
        "ci-run.yml",
        """
        missing_gpus: run
        suites:
          scripts: {runner: script, root: tests}
        stages:
          CPU: {context: l0}
          B200-PyTorch: {context: l0, gpu: B200}
          B200-4_GPUs-PyTorch: {context: l0, gpu: B200, gpus: 4, paths: [kernels]}
          B200-PyTorch-Post-Merge: {context: l0, gpu: B200, when: post_merge}
        """,
    )
    shell.write("ci/durations.json", json.dumps({"version": 1, "tests": {"test_api.py": 420, "test_sampling.py": 300}}))
    shell.run("git init -b main && git add . && git commit -m 'Add tests'")
    shell.run("git update-ref refs/remotes/origin/main HEAD")
    shell.write("kernels/gemm.cu", "")
    shell.run("git add . && git commit -m 'Add a kernel'")


def with_store(shell: Shell) -> None:
    """The same, with a store in a folder beside the checkout."""
    many_stages(shell)
    shell.run("echo 'store: ../store' >> ci-run.yml && git commit -am 'Name a store'")


def tensorrt_llm(shell: Shell) -> None:
    """A checkout in TensorRT-LLM's layout, with one integration test and one file of unit tests."""
    shell.write(
        "jenkins/L0_Test.groovy",
        """
        x86TestConfigs = [
            "DGX_B200-PyTorch-1": ["auto:b200", "l0_b200", 1, 1],
        ]
        """,
    )
    shell.write(
        "tests/integration/test_lists/test-db/l0_b200.yml",
        """
        version: 0.0.1
        l0_b200:
        - condition:
            ranges: {system_gpu_count: {gte: 1, lte: 1}}
            wildcards: {gpu: ['*b200*'], linux_distribution_name: ubuntu*}
            terms: {stage: pre_merge, backend: pytorch}
          tests:
          - accuracy/test_llm.py::test_fp8 TIMEOUT (90)
          - unittest/kernels/test_gemm.py
        """,
    )
    shell.write("tests/integration/test_lists/qa/llm_function_core.txt", "accuracy/test_llm.py::test_fp8\n")
    shell.write("tests/integration/test_lists/waives.txt", "")
    shell.write("tests/integration/defs/pytest.ini", "[pytest]\n")
    shell.write("tests/integration/defs/accuracy/test_llm.py", "def test_fp8(): pass\n")
    shell.write("tests/unittest/pytest.ini", "[pytest]\n")
    shell.write("tests/unittest/kernels/test_gemm.py", "def test_small(): pass\n")


def sglang(shell: Shell) -> None:
    """A checkout in SGLang's layout, whose test files register themselves."""
    shell.write("sglang/test/ci/ci_register.py", "def register_cuda_ci(**arguments): pass\n")
    shell.env["PYTHONPATH"] = str(shell.folder)
    for name, seconds in {"test_srt_endpoint": 130, "test_radix_cache": 90, "test_penalty": 45}.items():
        shell.write(
            f"test/registered/core/{name}.py",
            f"""
            import unittest

            from sglang.test.ci.ci_register import register_cuda_ci

            register_cuda_ci(est_time={seconds}, suite="base-b-test-1-gpu-small")

            class TestServer(unittest.TestCase):
                def test_answers(self):
                    pass

            if __name__ == "__main__":
                unittest.main()
            """,
        )


def benchmark(shell: Shell) -> None:
    """The module that the performance gate's page measures. Its times are made up, so that they repeat exactly."""
    shell.write(
        "scheduler.py",
        """
        import os
        from pathlib import Path

        def time_one_step(batch):
            with open("calls", "a") as calls:
                calls.write(".")
            noise = [0.0, 0.6, -0.4][len(Path("calls").read_text()) % 3]
            return float(os.environ.get("STEP_US", "41")) + noise
        """,
    )


def opensearch(shell: Shell) -> None:
    """A finished benchmark run, and a stand-in for OpenSearch to upload it to."""
    server = OpenSearchStandIn()
    shell.cleanup.callback(server.stop)
    perf = {"tests": ["*"], "samples": 1, "opensearch": {"url": server.url, "index": "engine-perf"}}
    shell.write("ci-run.yml", json.dumps({"suites": {"scripts": {"runner": "script"}}, "perf": perf}))
    metrics = {"step": {"better": "lower", "samples": [1]}}
    shell.write("metrics.json", json.dumps({"version": 1, "cases": {"": metrics}}))
    shell.write(
        "test_step.py",
        """
        import os
        import shutil

        if __name__ == "__main__":
            shutil.copy("metrics.json", os.environ["CI_RUN_ARTIFACTS"])
        """,
    )
    shell.run("ci-run")


def serving(shell: Shell) -> None:
    """Stand-ins for the command `trtllm-serve MODEL --port PORT`, and for a running server at `$SERVER_URL`."""
    command = shell.programs / "trtllm-serve"
    command.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{manual_server.__file__}" "$3"\n')
    command.chmod(0o755)

    server = manual_server.listen(port=0)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    shell.cleanup.callback(server.server_close)
    shell.cleanup.callback(server.shutdown)
    shell.env["SERVER_URL"] = f"http://127.0.0.1:{server.server_port}"


def profiled(shell: Shell) -> None:
    """A stage whose server has a profiler with SGLang's API."""
    server = {"command": ["python3", manual_server.__file__, "{port}"], "profiler": {"api": "sglang"}}
    settings = {"suites": {"scripts": {"runner": "script"}}, "servers": {"llm": server}, "stages": {"CPU": {}}}
    shell.write("ci-run.yml", json.dumps(settings))
    shell.write("test_batching.py", PASSING_SCRIPT)


def stand_in_driver(shell: Shell) -> None:
    """A machine whose NVIDIA driver is the stand-in, with one healthy H100."""
    shell.run(f"'{FIXTURES}/nvidia/build' driver")
    shell.write("gpus", "ok GPU-00000000-aaaa-bbbb-cccc-0123456789ab 81559 0 9.0 NVIDIA H100 PCIe\n")
    shell.env["LD_LIBRARY_PATH"] = str(shell.folder / "driver")
    shell.env["STAND_IN_GPUS"] = str(shell.folder / "gpus")


# The names that a page's `sample` directive can give.
SAMPLES = {
    "empty": empty,
    "tutorial": tutorial,
    "plain pytest": plain_pytest,
    "order dependent": order_dependent,
    "a red branch": red_branch,
    "two scripts": two_scripts,
    "many stages": many_stages,
    "a store": with_store,
    "tensorrt-llm": tensorrt_llm,
    "sglang": sglang,
    "benchmark": benchmark,
    "opensearch": opensearch,
    "serving": serving,
    "profiled": profiled,
    "stand-in driver": stand_in_driver,
}
