"""junit.xml is valid under the schema of Jenkins' xUnit plugin, whatever the tests do or print."""

import xmlschema
from scratch import REPOSITORY

# ci/setup-junit-schema downloads this file.
SCHEMA = REPOSITORY / "target/junit-10.xsd"


def test_junit_fits_the_schema_of_jenkins(project):
    project.write(
        "tests/test_a.py",
        r"""
        import os, pytest
        def test_passes(): pass
        def test_skips(): pytest.skip("<why>")
        def test_fails():
            print("\x00\x1b[31m]]>\ufffe")
            assert False
        def test_crashes(): os._exit(0)
        def test_flaky():
            if not os.path.exists("seen"):
                open("seen", "w").close()
                assert False
        @pytest.mark.xfail
        def test_expected(): assert False
        """,
    )

    junit = project.run("--retries", 1, code=1).junit

    for tag in "flakyFailure", "rerunFailure", "skipped", "failure":
        assert f"<{tag}" in junit
    xmlschema.validate(junit, str(SCHEMA))
