"""Which store a command uses, which prefix of it, and what retention removes."""

import json
import os
import time

import pytest
from stores import keys_in

DAY = 24 * 3600
SUITES = {"e2e": {"runner": "command", "commands": {"passes": ["sh", "-c", 'echo >>"$SCRATCH/values"']}}}


@pytest.fixture(autouse=True)
def one_command(project):
    project.configure(suites=SUITES)


def run_count(project):
    return len(project.read("values"))


def test_the_flag_overrides_the_variable_which_overrides_the_project_file(project):
    project.configure(suites=SUITES, store="shared/store")
    project.commit()
    subfolder = project.root / "tests"
    of_variable = project.new_folder()
    project.env["CI_RUN_STORE"] = str(of_variable)

    project.run("--store", "none")
    assert list(of_variable.iterdir()) == []
    project.run()
    assert (of_variable / "v1/trusted").is_dir()
    assert not project.exists("shared")

    project.env["CI_RUN_STORE"] = ""
    project.run(cwd=subfolder)
    assert project.exists("shared/store/v1/trusted")
    assert project.git("status", "--porcelain") == ""


def test_a_location_that_is_no_store_is_refused_with_its_source(project):
    assert "--store: the only kind of URL" in project.call("--store", "gs://bucket", code=2).text
    project.configure(suites=SUITES, store="s3://key:password@bucket")
    line = project.read("ci-run.yml").count("\n")
    assert f"ci-run.yml:{line}: " in project.call("check", code=2).text


def test_what_a_pull_request_writes_serves_only_that_pull_request(project, store):
    project.commit()
    event = project.new_folder() / "event.json"
    event.write_text(json.dumps({"pull_request": {"number": 7}}))
    on_github = {"GITHUB_EVENT_NAME": "pull_request_target", "GITHUB_EVENT_PATH": str(event)}

    def pipeline(variables):
        fresh_state = {"CI_RUN_STATE_DIR": str(project.new_folder())}
        project.run("--store", store, verb="pipeline", env=project.env | fresh_state | variables)
        return run_count(project)

    assert pipeline(on_github) == 1
    assert {tuple(key.split("/")[:3]) for key in keys_in(project, store)} == {("v1", "pulls", "7")}
    assert pipeline({"CI_RUN_PULL_REQUEST": "7"}) == 1
    assert pipeline({"CI_MERGE_REQUEST_IID": "8"}) == 2
    assert pipeline({}) == 3
    assert pipeline({"BUILDKITE_PULL_REQUEST": "9"}) == 3


def test_the_bot_writes_the_prefix_of_the_pull_request(site, store):
    project = site.project
    # The wrapper drops the variable, as sudo would.
    project.configure(suites=SUITES, bot={"wrapper": ["env", "-u", "CI_RUN_STORE"]})
    site.push()
    project.write("change", "")
    site.push(1)
    project.env["CI_RUN_STORE"] = store
    site.serve()

    assert site.ask("/bot run").startswith("**SUCCESS")

    assert {tuple(key.split("/")[:3]) for key in keys_in(project, store)} == {("v1", "pulls", "1")}


def write_aged(folder, keys, days):
    then = time.time() - days * DAY
    for key in keys:
        file = folder / key
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
        os.utime(file, (then, then))


def test_retention_removes_only_what_is_ours_and_has_expired(project):
    project.configure(suites=SUITES, store_days=10)
    folder = project.new_folder()
    expired = ["v1/trusted/runs/old/plan", "v1/trusted/results/c/A/full.json", "v1/pulls/1/durations/measured/a"]
    of_live_run = ["v1/trusted/runs/live/plan"]
    of_others = ["notes.txt", "runs/old/plan", "v1/trusted/models/a", "v1/pulls/2/notes.txt", "v2/trusted/runs/a/plan"]
    recent = ["v1/trusted/runs/live/claim"]
    write_aged(folder, expired + of_live_run + of_others, days=11)
    write_aged(folder, recent, days=9)

    def remaining(keys):
        return [key for key in keys if (folder / key).exists()]

    project.run("--store", folder, env=project.env | {"CI_RUN_PULL_REQUEST": "3"})
    project.call("history", "--store", folder)
    assert remaining(expired) == expired

    project.run("--store", folder)
    kept = of_live_run + of_others + recent
    assert remaining(expired + kept) == kept
    assert not (folder / "v1/pulls/1").exists()

    # The next clean-up is due a day later.
    write_aged(folder, expired, days=11)
    project.run("--store", folder)
    assert remaining(expired) == expired
    write_aged(folder, ["v1/trusted/upkeep/last-clean-up"], days=2)
    project.run("--store", folder)
    assert remaining(expired) == []


def test_a_clean_up_that_fails_is_only_a_warning(project):
    folder = project.new_folder()
    write_aged(folder, ["v1/trusted/upkeep"], days=0)
    assert "warning: the store's clean-up" in project.run("--store", folder).stderr
