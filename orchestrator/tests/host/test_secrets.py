"""Secrets in the caller's environment appear in nothing that ci-run writes or posts."""

import sys

import pytest
from scratch import HTTP_SERVER, files_holding, read_json

TOKEN = "hf_Zq8madeUpForThisTest0123456789abcd"

QUOTES_THE_TOKEN_IN_EVERY_WAY = """
    import os, subprocess, sys, time
    import pytest

    TOKEN = os.environ["HF_TOKEN"]
    print("at import", TOKEN)

    def test_raises(): raise RuntimeError(f"401 for Bearer {TOKEN}")
    def test_compares(): assert {"headers": "Bearer " + TOKEN, "more": "x" * 200} == None
    def test_skips(): pytest.skip(f"{TOKEN} has expired")
    def test_records(record_property): record_property("token", TOKEN)
    def test_leaks(): subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)", TOKEN])

    def test_prints_slowly():
        for character in TOKEN:
            print(character, end="", flush=True)
            time.sleep(0.002)

    @pytest.mark.parametrize("token", [TOKEN])
    def test_is_named_after_it(token): assert token == TOKEN
"""

RAISES_THE_TOKEN = """
    import os
    def test_a(): raise OSError(os.environ["HF_TOKEN"])
"""


@pytest.mark.parametrize(("verb", "flags"), [("run", []), ("pipeline", ["--disable-fail-fast"])])
def test_a_token_is_masked_wherever_it_is_quoted(project, verb, flags):
    project.env.update(HF_TOKEN=TOKEN, GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(project.root / ".ci-run/step"))
    project.write("tests/test_a.py", QUOTES_THE_TOKEN_IN_EVERY_WAY)
    server = {"command": ["sh", "-c", "echo up with $HF_TOKEN; sleep 100"], "ready": {"log": "up with hf_"}}
    project.configure(suite={"setup": [["sh", "-c", "echo set up $HF_TOKEN"]]}, servers={"api": server})

    run = project.run(*flags, verb=verb, code=1)

    assert "401 for Bearer ***" in run.text
    assert "set up ***" in run.text
    assert files_holding("up with ***", run.folder)
    # pytest shortens long values, so neither end of the token may appear on its own.
    for piece in TOKEN[:12], TOKEN[-12:]:
        assert piece not in run.text
        assert files_holding(piece, run.folder, project.root / ".ci-run") == []
    [report] = run.folder.rglob("report.json")
    assert read_json(report)["totals"] == {"passed": 4, "failed": 2, "skipped": 1}


def test_a_secret_that_a_stage_copies_is_in_no_result_however_a_test_ends(project):
    project.write(
        "tests/test_a.py",
        """
        import os, subprocess, time
        def test_fails(): assert False
        def test_leaks(): subprocess.Popen(["sleep", "600"])
        def test_crashes(): os.abort()
        def test_hangs(): time.sleep(600)
        """,
    )
    project.configure(servers={"web": HTTP_SERVER}, stage={"env": {"COPY": "${HUB_TOKEN}"}})
    secret = "hush-hush-4711"
    project.env["HUB_TOKEN"] = secret

    run = project.run("--timeout", "3s", code=1)

    assert set(run.outcomes.values()) == {"failed", "passed", "crashed", "timed_out"}
    assert files_holding(secret, run.folder) == []
    assert secret not in run.text


@pytest.mark.parametrize(
    ("name", "value", "shown"),
    [
        ("AWS_SECRET_ACCESS_KEY", "abcd/EFGH+1234", "***"),
        ("PGPASSWORD", "correct-horse", "***"),
        ("DATABASE_URL", "postgres://me:correct-horse@db/x", "postgres://me:***@db/x"),
        ("LICENCE", "A1B2", "***"),
        ("TOKENIZERS_PARALLELISM", "disabled", "disabled"),
        ("MAX_TOKEN_COUNT", "1048576", "1048576"),
        ("USE_AUTH", "true", "true"),
    ],
)
def test_which_variables_are_secrets(project, name, value, shown):
    project.env[name] = value
    project.write("tests/test_a.py", f"import os\ndef test_a(): raise OSError('<' + os.environ['{name}'] + '>')\n")
    project.configure(secrets=["LICENCE"])

    assert project.run(code=1).reasons["test_a.py::test_a"] == f"OSError: <{shown}>"


def test_ci_runs_own_credentials_reach_no_test_server_or_setup_command(project):
    for name in "CI_RUN_OPENSEARCH_PASSWORD", "CI_RUN_WEBHOOK_SECRET", "CI_RUN_APP_KEY_FILE":
        project.env[name] = "made-up-value"
    project.env["HF_TOKEN"] = TOKEN
    project.write("tests/test_a.py", "import os\ndef test_a(): os.system('env > ../test.env')\n")
    server = {"command": ["sh", "-c", "env > server.env; echo up; sleep 100"], "ready": {"log": "up"}}
    project.configure(suite={"setup": [["sh", "-c", "env > setup.env"]]}, servers={"api": server})

    project.run()

    for name in "test.env", "server.env", "setup.env":
        variables = project.read(name)
        assert TOKEN in variables
        assert "made-up-value" not in variables


def test_a_secret_in_the_runners_arguments_is_stored_by_name_and_restored_by_repro(project):
    project.env["HF_TOKEN"] = TOKEN
    project.write("tests/conftest.py", "def pytest_addoption(parser): parser.addoption('--token')\n")
    project.write(
        "tests/test_a.py",
        """
        import os
        def test_a(request): assert request.config.option.token == os.environ["HF_TOKEN"]
        """,
    )

    folder = project.run("--", f"--token={TOKEN}").folder

    assert files_holding(TOKEN, folder) == []
    project.run(folder, verb="repro")

    del project.env["HF_TOKEN"]
    assert "set HF_TOKEN" in project.run(folder, verb="repro", code=2).stderr


def test_the_projects_own_junit_file_is_masked_too(project):
    project.env["HF_TOKEN"] = TOKEN
    project.write("tests/test_a.py", RAISES_THE_TOKEN)

    project.run("--", "--junitxml=own.xml", code=1)

    assert "OSError: ***" in project.read("tests/own.xml")


def test_the_bot_posts_no_secret(project):
    project.env["HF_TOKEN"] = TOKEN
    project.write("tests/test_a.py", RAISES_THE_TOKEN)
    project.configure(suite={"python": sys.executable})
    project.commit()

    output = project.call("bot", "comment", "/bot run", "--pr", 7, code=1)

    assert "OSError: ***" in output.stdout
    assert TOKEN not in output.text
    assert files_holding(TOKEN, project.root / ".ci-run") == []


@pytest.mark.parametrize("secret", [TOKEN, "hunter2!"])
def test_a_secret_is_masked_in_test_ids_keywords_and_benchmark_cases(project, secret):
    project.env["DB_PASSWORD"] = secret
    project.write(
        "tests/test_a.py",
        """
        import os, pytest
        @pytest.mark.parametrize("secret", [os.environ["DB_PASSWORD"]])
        def test_it(secret, record_metric): record_metric("t", 1.0, unit="ms", better="lower", case=secret)
        """,
    )

    run = project.run("--", "--junitxml=../own.xml")

    assert run.outcomes == {"test_a.py::test_it[***]": "passed"}
    assert files_holding(secret, run.folder) == []


def test_a_secret_that_the_project_file_sets_is_masked_and_still_reaches_a_repro(project):
    # The reversed copy is not masked, so it shows which value the test got.
    project.write(
        "tests/test_a.py",
        """
        import os
        CODE = os.environ["LICENCE"]
        def test_it(): raise KeyError(CODE, CODE.upper()[::-1])
        """,
    )
    project.configure(suite={"env": {"LICENCE": "made-up-code"}}, secrets=["LICENCE"])

    run = project.run(code=1)

    assert files_holding("made-up-code", run.folder) == []
    assert "EDOC-PU-EDAM" in project.call("repro", run.folder / "part0", code=1).text


def test_a_retry_pattern_still_matches_a_word_that_is_also_a_password(project):
    project.env["POSTGRES_PASSWORD"] = "postgres"
    project.write(
        "tests/test_a.py",
        """
        import os, pytest
        @pytest.mark.parametrize("database", ["postgres"])
        def test_it(database):
            if not os.path.exists("../flag"):
                open("../flag", "w")
                raise OSError(f"{database} is starting")
        """,
    )
    project.configure(retries={"count": 1, "only_on": ["postgres is start"]})

    assert project.run().outcomes == {"test_a.py::test_it[postgres]": "flaky"}
