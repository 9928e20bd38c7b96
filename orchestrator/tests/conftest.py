"""Fixtures for the end-to-end tests, which drive the real `ci-run` binary.

Each folder tests the folder of the same name in orchestrator/src. Shared helpers are in support/; start with
support/scratch.py. The folders are not packages, so every test file needs a base name of its own.

Variables:
    CI_RUN_BINARY         the binary to test; the default is target/debug/ci-run
    CI_RUN_REQUIRE_ALL=1  every skip and xfail becomes a failure, so that CI cannot leave out a test unnoticed
    CI_RUN_TEST_S3        the URL that `ci/s3 up` prints; the `store` fixture then uses that server, not a folder
"""

import os
import signal
import subprocess
import uuid

import pytest
import stores
import wayward
from aws_stand_in import AwsStandIn
from bot_site import Site
from github.server import GitHub
from scratch import FIXTURES, Project


def pytest_configure():
    # A shell's `&` and `nohup` make this suite ignore these signals, and ci-run would inherit that. A handler is not
    # inherited. A `preexec_fn` could reset them too, but would make every start of ci-run copy this large process.
    for signal_number in signal.SIGINT, signal.SIGHUP:
        if signal.getsignal(signal_number) == signal.SIG_IGN:
            signal.signal(signal_number, lambda *_: None)


def pytest_collection_modifyitems(items):
    """Starts the tests with the `long` mark first, so that no core is idle while the last of them finishes."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    report = yield
    fail_if_left_out(report)
    return report


# `tryfirst` makes this the outermost wrapper, so it sees the report after pytest has applied the xfail marks.
@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    report = yield
    fail_if_left_out(report)
    return report


def fail_if_left_out(report):
    """Under CI_RUN_REQUIRE_ALL=1, turns the report of a skip or an xfail into that of a failure."""
    if os.environ.get("CI_RUN_REQUIRE_ALL") != "1":
        return
    if hasattr(report, "wasxfail"):
        reason = f"Marked xfail: {report.wasxfail}"
        # pytest leaves a report with this attribute out of the count that decides its exit code.
        del report.wasxfail
    elif report.skipped:
        _file, _line, reason = report.longrepr
    else:
        return
    report.outcome = "failed"
    report.longrepr = f"CI_RUN_REQUIRE_ALL=1 allows no skip or xfail. {reason}"


@pytest.fixture
def project(tmp_path):
    """A new scratch project. Whatever it still runs when the test ends is killed."""
    scratch_project = Project(tmp_path)
    yield scratch_project
    scratch_project.kill_all()


@pytest.fixture
def store(project, tmp_path):
    """The value of `--store` for an empty store: a folder, or a prefix on the server that `ci/s3 up` started."""
    endpoint = os.environ.get("CI_RUN_TEST_S3")
    if not endpoint:
        return str(tmp_path / "store")
    stores.use_s3(project, endpoint)
    return f"s3://{stores.BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def shared(project, store):
    """The project, with a store for all its commands."""
    project.env["CI_RUN_STORE"] = store
    return project


@pytest.fixture
def aws(project):
    """A stand-in for AWS, at which the project's environment points every service. It sets no keys."""
    with AwsStandIn() as server:
        project.remove_proxy_variables()
        project.env["AWS_ENDPOINT_URL"] = server.url
        project.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = server.url
        yield server


@pytest.fixture(scope="session")
def wayward_program(tmp_path_factory):
    """The compiled server of fixtures/wayward."""
    return wayward.build(tmp_path_factory.mktemp("wayward"))


@pytest.fixture
def with_wayward(project, wayward_program):
    """Adds the wayward server, and the `helpers` module that scratch tests use with it, to the project."""
    wayward.install(project, wayward_program)


@pytest.fixture(scope="session")
def driver_folder(tmp_path_factory):
    """The folder with the compiled stand-in for NVIDIA's driver."""
    folder = tmp_path_factory.mktemp("driver")
    subprocess.run([FIXTURES / "nvidia/build", folder], check=True)
    return folder


@pytest.fixture
def set_gpus(project, driver_folder):
    """Makes the project use the stand-in driver, and its stage ask for an H100.

    Returns a function that sets the driver's devices, from lines that support/nvidia.py builds. A test may call it
    again while ci-run is running. Until the first call, the driver does not start.
    """
    devices_file = project.root / "gpus"
    project.env["LD_LIBRARY_PATH"] = str(driver_folder)
    project.env["STAND_IN_GPUS"] = str(devices_file)
    project.configure(stage={"gpu": "H100"})

    def set_gpus(*device_lines):
        # The driver reads the file on every call, so it must be replaced atomically.
        project.write("gpus.new", "".join(device_lines)).rename(devices_file)

    return set_gpus


@pytest.fixture
def site(project, tmp_path):
    """The project on a stand-in GitHub. The test fails if the bot makes a request that the real one would refuse."""
    with GitHub(project.root, tmp_path / "remote") as github:
        yield Site(project, github)
    assert github.violations == []
