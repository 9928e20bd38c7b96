"""The bot's credentials: how it logs in as a GitHub App, and that a pull request's code cannot read them."""

import base64
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
import scratch
from bot_site import SKIP_COMMAND
from github.server import SECRET, TOKEN
from scratch import files_holding

# The id of the user `nobody`, and of its group.
NOBODY = 65534
SYSTEM_PATH = "/usr/bin:/bin"


def test_no_secret_reaches_the_environment_or_the_checkout_of_a_run(site):
    # The set-up command and a test copy all that they can see into one folder.
    project = site.project
    copies = project.new_folder()
    project.env["COPY"] = f"https://x:{TOKEN}@example.com"
    project.configure(suite={"setup": [["sh", "-c", 'env >"$0/setup" && cp -a . "$0/checkout"', str(copies)]]})
    project.write("tests/test_b.py", f"import os\ndef test_env(): os.system('env >{copies}/test')\n")
    site.push(1)
    site.serve()

    assert site.ask("/bot run").startswith("**SUCCESS")

    for name in "setup", "test", "checkout/.git/config":
        assert (copies / name).is_file()
    git_credential = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
    for secret in TOKEN, SECRET, git_credential:
        assert files_holding(secret, copies, site.state_folder) == []


def decode_jwt_segment(segment):
    return base64.urlsafe_b64decode(segment + "==")


def is_valid_app_jwt(jwt, app_id, key_file):
    """Checks the signature and the claims of the JSON Web Token with which an App asks for an access token."""
    header, payload, signature = jwt.split(".")
    signature_file = key_file.with_name("signature")
    signature_file.write_bytes(decode_jwt_segment(signature))
    verify = ["openssl", "dgst", "-sha256", "-prverify", key_file, "-signature", signature_file]
    subprocess.run(verify, input=f"{header}.{payload}".encode(), check=True)

    claims = json.loads(decode_jwt_segment(payload))
    now = time.time()
    return claims["iss"] == app_id and claims["iat"] <= now < claims["exp"] <= now + 600


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make the key and check the signature")
def test_a_github_app_requests_one_token_from_an_enterprise_server(site):
    key_file = site.project.new_folder() / "key"
    subprocess.run(["openssl", "genrsa", "-out", key_file, "2048"], check=True)
    site.github.is_app = lambda jwt: is_valid_app_jwt(jwt, "12", key_file)
    site.github.base_path = "/api/v3"
    del site.project.env["GITHUB_TOKEN"]
    site.project.env.update(CI_RUN_APP_ID="12", CI_RUN_APP_KEY_FILE=str(key_file))
    commit = site.push(1)
    site.serve()

    site.ask(SKIP_COMMAND, by="admin")

    assert site.statuses(commit)["ci-run"] == "success"
    operations = [name for name, _ in site.github.calls]
    assert operations.count("apps/create-installation-access-token") == 1


@pytest.fixture
def public_folder():
    """A temporary folder that, unlike pytest's own, another user may enter."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
@pytest.mark.skipif(not shutil.which("setpriv", path=SYSTEM_PATH), reason="needs setpriv, from util-linux")
@pytest.mark.skipif(not shutil.which("python3", path=SYSTEM_PATH), reason="needs a Python that any user may run")
def test_a_wrapper_can_run_a_forks_code_as_a_user_who_cannot_read_the_bots_state(public_folder, site, monkeypatch):
    # The other user must be able to reach the binary and the bot's `work` folder.
    monkeypatch.setattr(scratch, "BINARY", shutil.copy(scratch.BINARY, public_folder))
    site.state_folder = public_folder / "state"
    work = site.state_folder / "example+engine/work"
    work.mkdir(parents=True)
    os.chown(work, 0, NOBODY)
    work.chmod(0o2755)

    variables = [f"CI_RUN_LOCK_DIR={work}/pr-1/locks", "HOME=/nonexistent", f"PATH={SYSTEM_PATH}"]
    wrapper = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "env", *variables]
    script = f"""
        import os
        assert os.getuid() == {NOBODY}
        assert not os.access("{work}/../private", os.R_OK)
        open("built", "w").close()
    """
    site.project.write("scripts/test_user.py", script)
    site.project.configure(suite={"runner": "script", "root": "scripts"}, bot={"wrapper": wrapper})
    site.push()
    commit = site.push(1, fork=True)
    site.serve()

    reply = site.ask(f"/bot run --commit {commit}")

    assert reply.startswith("**SUCCESS"), reply
    assert "1 passed" in reply
    assert site.statuses(commit)["ci-run"] == "success"
    assert not list(work.glob("pr-1/*/checkout"))
