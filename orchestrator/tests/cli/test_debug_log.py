"""The debug log that CI_RUN_LOG turns on."""

SECRET = "hf_0123456789abcdefghij"


def test_the_log_follows_a_run_on_stderr_and_masks_secrets(project):
    project.passing(1)
    project.configure(suite={"setup": [["true", SECRET]]})
    project.commit()
    project.env.update(HF_TOKEN=SECRET)
    assert "DEBUG" not in project.run().text

    project.env.update(CI_RUN_LOG="debug")
    said = project.run()

    logged = [line for line in said.stderr.splitlines() if " DEBUG " in line]
    for source in ("host::git", "host::process", "run::conductor"):
        assert any(f"ci_run::{source}" in line for line in logged), source
    assert "DEBUG" not in said.stdout
    assert SECRET not in said.text


def test_an_error_that_a_run_ignores_is_in_the_log(project):
    project.passing(1)
    project.env.update(CI_RUN_LOG="debug")
    # ci-run removes this folder at the end, if it is empty.
    work_folder = project.new_folder() / ".ci-run-claim"
    work_folder.mkdir()
    (work_folder / "stray").touch()

    said = project.call("--out", work_folder.parent)

    assert "cannot remove the claim's work folder: Directory not empty" in said.stderr


def test_an_unknown_level_is_refused(project):
    project.env.update(CI_RUN_LOG="loud")

    assert "set it to debug" in project.call("list", code=2).stderr
