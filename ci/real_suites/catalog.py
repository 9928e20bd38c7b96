"""The suites that ci/parity runs.

Together they use the 20 pytest plugins with the most downloads from PyPI, and others that change what runs or in what
order. A suite's options are those that its own project uses, except for the ones marked "Added here".
"""

from __future__ import annotations

from .suite import Suite

PYTEST_7 = "7.4.4"
PYTEST_8 = "8.4.2"
PYTEST_9 = "9.2.0"

ASYNCIO = "pytest-asyncio==1.5.0"
BENCHMARK = "pytest-benchmark==5.3.1"
CODSPEED = "pytest-codspeed==5.0.4"
COV = "pytest-cov==7.1.0"
DJANGO = "pytest-django==4.14.0"
HYPOTHESIS = "hypothesis==6.170.15"
METADATA = "pytest-metadata==3.1.1"
MOCK = "pytest-mock==3.17.0"
SOCKET = "pytest-socket==0.8.1"
TIMEOUT = "pytest-timeout==2.4.0"
XDIST = "pytest-xdist==3.8.0"

_SUITES = [
    Suite(
        "marshmallow",
        "4.4.0",
        PYTEST_9,
        requirements=["simplejson", "tzdata"],
        changing_ids=["tests/test_deserialization.py::TestFieldDeserialization::test_invalid_datetime_deserialization"],
    ),
    Suite(
        "toolz",
        "1.2.0",
        PYTEST_7,
        requirements=["pytest-json-report==1.5.0", METADATA],
        # Added here: the report.
        options=["--doctest-modules", "--json-report", "--json-report-file=report.json"],
    ),
    Suite(
        "cachetools",
        "8.0.5",
        PYTEST_7,
        requirements=["pytest-html==4.2.0", METADATA],
        # Added here: both reports.
        options=["--html=report.html", "--self-contained-html", "--junitxml=junit.xml"],
    ),
    Suite(
        "jinja2",
        "3.1.6",
        PYTEST_8,
        requirements=["trio", "allure-pytest==2.16.2"],
        # Added here: the report.
        options=["--alluredir=allure-results", "--clean-alluredir"],
    ),
    Suite(
        "structlog",
        "26.1.0",
        PYTEST_9,
        requirements=[ASYNCIO, "pytest-randomly==5.1.0", "simplejson", "time-machine==3.6.0"],
        # Added here: a fixed seed.
        options=["--randomly-seed=1"],
    ),
    Suite(
        "async-lru",
        "2.5.0",
        PYTEST_8,
        requirements=[ASYNCIO, COV, TIMEOUT],
    ),
    Suite(
        "janus",
        "2.1.1",
        PYTEST_9,
        requirements=[ASYNCIO, CODSPEED, COV, "pytest-json-ctrf==0.6.1"],
        # Added here: the CTRF report.
        options=["--cov=janus", "--cov=tests", "--ctrf=ctrf.json"],
    ),
    Suite(
        "sybil",
        "10.2.0",
        PYTEST_8,
        requirements=["myst-parser", "seedir", "testfixtures", "pyyaml"],
    ),
    Suite(
        "hpack",
        "4.2.0",
        PYTEST_9,
        requirements=[COV, HYPOTHESIS, XDIST],
        # Added here: a fixed seed. The source package lacks some test data, so only the coverage floor makes this red.
        options=["--cov=hpack", "--cov-report=xml", "--hypothesis-seed=0"],
    ),
    Suite(
        "humanize",
        "4.17.0",
        PYTEST_9,
        requirements=[BENCHMARK, CODSPEED, "freezegun"],
        # Added here: the report, and short measurements.
        options=["--benchmark-json=benchmarks.json", "--benchmark-max-time=0.01"],
    ),
    Suite(
        "platformdirs",
        "4.3.8",
        PYTEST_8,
        requirements=[MOCK, COV, "appdirs", "covdefaults", "pytest-sugar==1.1.1"],
        # Added here: pytest-sugar, which replaces pytest's reporter.
        options=["--cov=platformdirs", "--cov=tests", "--force-sugar"],
    ),
    Suite(
        "starlette",
        "1.11.2",
        PYTEST_9,
        requirements=[
            "anyio==4.16.0",
            "starlette[full]",
            "httpx==0.28.1",
            "httpx2[zstd]",
            "blockbuster",
            "opentelemetry-sdk",
            "trio",
            "pytest-rerunfailures==16.7",
        ],
        # Added here: the reruns. Two tests of file permissions fail for root, and are then run again.
        options=["--reruns=1"],
    ),
    Suite(
        "httpx-auth",
        "0.23.1",
        PYTEST_8,
        requirements=[
            "pytest-httpx==0.35.0",
            "pytest-asyncio==0.25.3",
            "httpx==0.28.1",
            "pyjwt==2.10.1",
            "time-machine==2.19.0",
        ],
        # Only five folders run. The tests of the other OAuth flows are similar, and take over a minute.
        options=[
            "-o",
            "testpaths=tests/api_key tests/aws_signature_v4 tests/basic_auth tests/features/token_cache"
            " tests/oauth2/client_credential",
        ],
    ),
    Suite(
        "h11",
        "0.16.0",
        PYTEST_7,
        requirements=["pytest-repeat==0.9.4"],
        # Added here: the repetition.
        options=["--count=2"],
    ),
    Suite(
        "syrupy",
        "8.0.1",
        PYTEST_9,
        requirements=[HYPOTHESIS, XDIST, "attrs", "numpy==2.4.6", "pandas", "pillow", "pixelmatch", "pydantic"],
        # Added here: the update, which must leave the snapshots unchanged. Only the two folders with snapshots run.
        options=[
            "--snapshot-update",
            "-o",
            "testpaths=tests/syrupy tests/examples",
            # These tests assert that their process is not an xdist worker, so they fail under `pytest -n 2` too.
            "--deselect=tests/syrupy/test_utils.py::test_should_use_snapshot_file_lock_under_xdist",
            "--deselect=tests/syrupy/test_session_xdist.py::test_finish_skips_unused_when_worker_reports_incomplete",
        ],
    ),
    Suite(
        "langchain-text-splitters",
        "1.2.0",
        PYTEST_9,
        requirements=[ASYNCIO, MOCK, SOCKET, XDIST, "freezegun", "httpx==0.29.0"],
        options=["-n", "auto", "--disable-socket", "--allow-unix-socket", "-o", "testpaths=tests/unit_tests"],
    ),
    Suite(
        "license-expression",
        "30.4.4",
        PYTEST_7,
        requirements=[XDIST, "setuptools==80.9.0"],
        options=["-n", "2"],
    ),
    Suite(
        "archive-tools",
        "0.6",
        PYTEST_7,
        requirements=[
            "pytest-dependency==0.6.1",
            "pytest-order==1.5.0",
            "python-dateutil",
            "lark",
            "pyyaml",
            "setuptools==84.2.1",
        ],
        # Added here: pytest-order, which sorts by the suite's own dependency markers.
        options=["--order-dependencies"],
        variables={"BUILD_SCRIPTS_DIR": "{bin}"},
    ),
    Suite(
        "pytest-unordered",
        "0.8.0",
        PYTEST_8,
        requirements=["pytest-forked==1.7.5"],
        # Added here: a fork for each test. The source package lacks the conftest that loads pytester.
        options=["--forked", "-p", "pytester"],
    ),
    Suite(
        "itsdangerous",
        "2.2.0",
        PYTEST_8,
        requirements=["pytest-split==0.11.0", "freezegun"],
        # Added here: pytest-split, which deselects half of the tests and records the others' times.
        options=["--splits=2", "--group=1", "--store-durations"],
    ),
    Suite(
        "django-model-utils",
        "5.0.0",
        PYTEST_8,
        requirements=[DJANGO, "pytest-env==1.1.5", "django==5.1.15", "time-machine==2.19.0"],
        # Added here: pytest-env, to set the environment variable that makes the project's settings choose SQLite.
        # Four tests of JoinManager fail on SQLite.
        options=["-o", "env=SQLITE=1"],
    ),
    Suite(
        "django-filter",
        "26.2",
        PYTEST_9,
        requirements=[DJANGO, "django==5.2.20", "djangorestframework", "pytz"],
        # Added here: pytest-django. The project's CI uses Django's runner.
        options=["--ds=tests.settings"],
    ),
    Suite(
        "einops",
        "0.8.2",
        PYTEST_8,
        variables={"EINOPS_TEST_BACKENDS": "torch,numpy"},
        needs_torch=True,
    ),
    Suite(
        "linear-operator",
        "0.6.1",
        PYTEST_9,
        # xdist is for ci/benchmark, which times this suite.
        requirements=[XDIST],
        # Only the operators from A to I run, because all of them together take minutes.
        options=["-o", "testpaths=test/functions test/utils test/operators/test_[a-i]*.py"],
        needs_torch=True,
    ),
]

SUITES = {suite.name: suite for suite in _SUITES}
