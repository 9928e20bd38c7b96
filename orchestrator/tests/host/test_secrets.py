"""Secrets of the caller's environment appear in nothing that ci-run writes or posts."""

import json
import sys

import pytest

TOKEN = "hf_Zq8madeUpForThisTest0123456789abcd"

LEAKY_TESTS = """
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


def files_holding(text, *folders):
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    return [file for file in files if text.encode() in file.read_bytes()]


@pytest.mark.parametrize("verb", ["run", "pipeline"])
def test_a_token_is_masked_wherever_it_is_quoted(project, verb):
    project.env.update(HF_TOKEN=TOKEN, GITHUB_ACTIONS="true", GITHUB_STEP_SUMMARY=str(project.root / ".ci-run/step"))
    project.write("tests/test_a.py", LEAKY_TESTS)
    server = {"command": ["sh", "-c", "echo up with $HF_TOKEN; sleep 100"], "ready": {"log": "up with hf_"}}
    project.configure(suite={"setup": [["sh", "-c", "echo set up $HF_TOKEN"]]}, servers={"api": server})
    said = project.run(*(["--disable-fail-fast"] if verb == "pipeline" else []), verb=verb, code=1)

    assert "401 for Bearer ***" in said.text and "set up ***" in said.text
    assert files_holding("up with ***", said.folder)
    for piece in TOKEN[:12], TOKEN[-12:]:
        assert piece not in said.text
        assert files_holding(piece, said.folder, project.root / ".ci-run") == []
    (report,) = said.folder.rglob("report.json")
    assert json.loads(report.read_text())["totals"] == {"passed": 4, "failed": 2, "skipped": 1}


@pytest.mark.parametrize(
    "name, value, shown",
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
    assert project.run(code=1).rows["test_a.py::test_a"]["reason"] == f"OSError: <{shown}>"


def test_our_own_credentials_reach_no_test_server_or_setup(project):
    ours = ["CI_RUN_OPENSEARCH_PASSWORD", "CI_RUN_WEBHOOK_SECRET", "CI_RUN_APP_KEY_FILE"]
    project.env.update(dict.fromkeys(ours, "made-up-value"), HF_TOKEN=TOKEN)
    project.write("tests/test_a.py", "import os\ndef test_a(): os.system('env > ../test.env')\n")
    server = {"command": ["sh", "-c", "env > server.env; echo up; sleep 100"], "ready": {"log": "up"}}
    project.configure(suite={"setup": [["sh", "-c", "env > setup.env"]]}, servers={"api": server})
    project.run()
    for name in "test", "server", "setup":
        variables = (project.root / f"{name}.env").read_text()
        assert TOKEN in variables and "made-up-value" not in variables


def test_a_secret_among_the_runners_words_is_stored_by_name_and_repeated(project):
    project.env["HF_TOKEN"] = TOKEN
    project.write("tests/conftest.py", "def pytest_addoption(parser): parser.addoption('--token')\n")
    project.write(
        "tests/test_a.py",
        "import os\ndef test_a(request): assert request.config.option.token == os.environ['HF_TOKEN']\n",
    )
    folder = project.run("--", f"--token={TOKEN}").folder
    assert files_holding(TOKEN, folder) == []
    project.run(folder, verb="repro")
    del project.env["HF_TOKEN"]
    assert "set HF_TOKEN" in project.run(folder, verb="repro", code=2).stderr


def test_the_projects_own_junit_file_is_masked_too(project):
    project.env["HF_TOKEN"] = TOKEN
    project.write("tests/test_a.py", "import os\ndef test_a(): raise OSError(os.environ['HF_TOKEN'])\n")
    project.run("--", "--junitxml=own.xml", code=1)
    assert "OSError: ***" in (project.root / "tests/own.xml").read_text()


def test_the_bot_posts_no_secret(project):
    project.env["HF_TOKEN"] = TOKEN
    project.write("tests/test_a.py", "import os\ndef test_a(): raise OSError(os.environ['HF_TOKEN'])\n")
    project.configure(suite={"python": sys.executable})
    project.commit()
    said = project.call("bot", "comment", "/bot run", "--pr", 7, code=1)
    assert "OSError: ***" in said.stdout and TOKEN not in said.text
    assert files_holding(TOKEN, project.root / ".ci-run") == []


@pytest.mark.parametrize("secret", [TOKEN, "hunter2!"])
def test_a_secret_is_in_no_id_keyword_or_name_of_a_case(project, secret):
    project.env["DB_PASSWORD"] = secret
    project.write(
        "tests/test_a.py",
        """
        import os, pytest
        @pytest.mark.parametrize("secret", [os.environ["DB_PASSWORD"]])
        def test_it(secret, record_metric): record_metric("t", 1.0, unit="ms", better="lower", case=secret)
        """,
    )
    said = project.run("--", "--junitxml=../own.xml")
    assert said.outcomes == {"test_a.py::test_it[***]": "passed"}
    assert files_holding(secret, said.folder) == []


def test_a_secret_that_the_project_file_sets_is_masked_and_reaches_a_repro(project):
    project.write(
        "tests/test_a.py",
        """
        import os
        CODE = os.environ["LICENCE"]
        def test_it(): raise KeyError(CODE, CODE.upper()[::-1])
        """,
    )
    project.configure(suite={"env": {"LICENCE": "made-up-code"}}, secrets=["LICENCE"])
    said = project.run(code=1)
    assert files_holding("made-up-code", said.folder) == []
    assert "EDOC-PU-EDAM" in project.call("repro", said.folder / "part0", code=1).text


def test_a_pattern_may_name_a_word_that_is_a_password(project):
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
