"""Points a scratch project at an S3 server on loopback. The bucket and the made-up keys are those of `ci/s3`."""

import subprocess
from pathlib import Path
from xml.etree import ElementTree

from scratch import files_under

BUCKET = "ci-run"
KEY_ID = "MADEUPTRUSTEDKEYID"
SECRET_KEY = "made-up-trusted-0123456789"


def use_s3(project, endpoint):
    project.remove_proxy_variables()
    project.env["CI_RUN_STORE_ENDPOINT_URL"] = endpoint
    project.env["CI_RUN_STORE_ACCESS_KEY_ID"] = KEY_ID
    project.env["CI_RUN_STORE_SECRET_ACCESS_KEY"] = SECRET_KEY


def keys_in(project, store):
    """The keys of all objects in the `store` fixture's store, up to 1,000 on S3, read without ci-run."""
    if not store.startswith("s3://"):
        return sorted(str(file.relative_to(store)) for file in files_under(Path(store)))
    prefix = store.removeprefix(f"s3://{BUCKET}/")
    url = f"{project.env['CI_RUN_STORE_ENDPOINT_URL']}/{BUCKET}?list-type=2&prefix={prefix}"
    signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY_ID}:{SECRET_KEY}"]
    command = ["curl", "-fsS", "--noproxy", "*", *signing, "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", url]
    listing = ElementTree.fromstring(subprocess.check_output(command))
    return sorted(key.text.removeprefix(f"{prefix}/") for key in listing.findall("{*}Contents/{*}Key"))
