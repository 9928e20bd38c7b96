"""Points a scratch project at an S3 server on loopback. The bucket and the made-up keys are those of `ci/s3`."""

BUCKET = "ci-run"
KEY_ID = "MADEUPTRUSTEDKEYID"
SECRET_KEY = "made-up-trusted-0123456789"


def use_s3(project, endpoint):
    project.remove_proxy_variables()
    project.env["CI_RUN_STORE_ENDPOINT_URL"] = endpoint
    project.env["CI_RUN_STORE_ACCESS_KEY_ID"] = KEY_ID
    project.env["CI_RUN_STORE_SECRET_ACCESS_KEY"] = SECRET_KEY
