"""Where a store on S3 gets its credentials, and that the project's code does not."""

import socket

import pytest
from scratch import HTTP_SERVER, files_holding
from stores import KEY_ID, SECRET_KEY, use_s3

STORE = "s3://bucket/prefix"
AWS_KEYS = {
    "AWS_ACCESS_KEY_ID": "MADEUPAWSKEYID",
    "AWS_SECRET_ACCESS_KEY": "made-up-aws-0123456789",
    "AWS_SESSION_TOKEN": "made-up-session-9876543210",
}


def saving_env(file, *command):
    """A command that saves its environment, and then becomes `command`."""
    return ["sh", "-c", 'env >"$0" && exec "$@"', str(file), *(command or ["true"])]


@pytest.fixture
def seen(project):
    """The folder in which the project's test saves its environment."""
    folder = project.new_folder()
    project.configure(suites={"e2e": {"runner": "command", "commands": {"env": saving_env(folder / "test")}}})
    return folder


def test_aws_keys_that_the_store_uses_reach_a_pipelines_jobs_and_none_of_the_projects_code(project, aws):
    seen = project.new_folder()
    project.env.update(AWS_KEYS, COPY=AWS_KEYS["AWS_SECRET_ACCESS_KEY"])
    secrets_file = project.new_folder() / "secrets"
    secrets_file.write_text(" ".join(AWS_KEYS.values()))
    project.write("tests/test_a.py", f"import os\ndef test_env(): os.system('env >{seen}/rank')\n")
    one_rank = ["env", "RANK=0"]
    setup = [saving_env(seen / "setup", "cat", str(secrets_file))]
    prepare = [saving_env(seen / "prepare")]
    project.configure(
        suites={
            "py": {"root": "tests", "wrapper": one_rank, "ranks": 1, "setup": setup},
            "e2e": {"runner": "command", "commands": {"env": saving_env(seen / "test")}, "prepare": prepare},
        },
        servers={"web": {**HTTP_SERVER, "command": saving_env(seen / "server", *HTTP_SERVER["command"])}},
    )
    project.commit()

    run = project.run("--store", STORE, verb="pipeline")

    assert sorted(file.name for file in seen.iterdir()) == ["prepare", "rank", "server", "setup", "test"]
    for secret in AWS_KEYS.values():
        assert files_holding(secret, seen, run.folder) == []
        assert secret not in run.text
    assert "*** *** ***" in run.text
    assert aws.signers == {("MADEUPAWSKEYID", AWS_KEYS["AWS_SESSION_TOKEN"])}


def test_tests_keep_aws_keys_that_the_store_does_not_use(project, aws, seen):
    project.env.update(AWS_KEYS)
    project.run("--store", project.new_folder())
    assert AWS_KEYS["AWS_SECRET_ACCESS_KEY"] in (seen / "test").read_text()

    use_s3(project, aws.url)
    project.env["CI_RUN_STORE"] = STORE
    project.run()

    variables = (seen / "test").read_text()
    assert all(value in variables for value in AWS_KEYS.values())
    assert "CI_RUN_STORE" not in variables
    assert SECRET_KEY not in variables
    assert aws.signers == {(KEY_ID, None)}


def test_a_role_is_used_only_if_variables_ask_for_it(project, aws, seen):
    project.env["CI_RUN_STORE"] = STORE
    assert f"no credentials for the store {STORE}" in project.run(code=2).text
    assert aws.paths == []

    token_file = project.write("token", "made-up-oidc-token")
    project.env.update(AWS_WEB_IDENTITY_TOKEN_FILE=str(token_file), AWS_ROLE_ARN="arn:aws:iam::1:role/ci")
    project.run()
    assert "AWS_WEB_IDENTITY_TOKEN_FILE" not in (seen / "test").read_text()
    assert sum("WebIdentityToken=made-up-oidc-token" in path for path in aws.paths) == 1
    assert aws.signers == {("WEBKEY", "web")}

    aws.signers.clear()
    project.env["CI_RUN_STORE_INSTANCE_ROLE"] = "true"
    project.run()
    assert aws.signers == {("INSTANCEKEY", "instance")}


@pytest.mark.usefixtures("seen")
def test_a_bad_setting_is_named(project, aws):
    use_s3(project, aws.url)
    for name, value in [
        ("CI_RUN_STORE_ENDPOINT_URL", "127.0.0.1:9000"),
        ("CI_RUN_STORE_REGION", "us east"),
        ("CI_RUN_STORE_ACCESS_KEY_ID", "two\nlines"),
        ("CI_RUN_STORE_SECRET_ACCESS_KEY", ""),
        ("CI_RUN_STORE_TIMEOUT", "soon"),
    ]:
        assert name in project.run("--store", STORE, env={**project.env, name: value}, code=2).text
    assert aws.paths == []


@pytest.mark.usefixtures("seen")
def test_a_store_that_cannot_be_reached_is_a_machine_fault(project):
    # A port that is bound and does not listen refuses connections.
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        use_s3(project, f"http://127.0.0.1:{closed_port.getsockname()[1]}")
        project.env["CI_RUN_STORE_TIMEOUT"] = "200ms"

        run = project.run("--store", STORE, code=3)

    assert f"in the store {STORE}" in run.text
    assert "gave up after 200ms" in run.text
