"""Stand-ins for GitHub Actions, GitLab and Buildkite, which run the jobs of the templates in ci/templates."""

import json
import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

import yaml
from scratch import BINARY, REPOSITORY

TEMPLATES = REPOSITORY / "ci/templates"

# A stand-in for the command `buildkite-agent`. Its `*` also matches a slash, as that of `find -path` does.
BUILDKITE_AGENT = """#!/bin/sh
[ "$1 $2 $4" = "artifact download ." ] || exit 9
here=$PWD
cd "$ARTIFACTS" && find . -type f -path "./$3" -exec cp --parents -t "$here" {} +
"""


def template(name):
    return yaml.safe_load((TEMPLATES / f"{name}.yml").read_text())


class CiSystem:
    """The part of a stand-in that all CI systems share: checkouts, a store of artifacts, and a shell."""

    def __init__(self, project):
        self.project = project
        self.artifacts = project.new_folder()
        tools = project.new_folder()
        (tools / "ci-run").symlink_to(Path(BINARY).resolve())
        (tools / "buildkite-agent").write_text(BUILDKITE_AGENT)
        (tools / "buildkite-agent").chmod(0o755)
        project.prepend_path(tools)
        project.env["ARTIFACTS"] = str(self.artifacts)

    def new_checkout(self):
        folder = self.project.new_folder()
        subprocess.run(["git", "clone", "-q", self.project.root, folder], check=True)
        return folder

    def run_script(self, checkout, script, variables):
        """Returns the exit code."""
        env = {**self.project.env, **variables}
        return subprocess.run(["bash", "-ec", script], cwd=checkout, env=env, timeout=120).returncode

    def store_artifacts(self, checkout, patterns):
        for pattern in patterns:
            for path in checkout.glob(pattern):
                command = ["cp", "-r", "--parents", path.relative_to(checkout), self.artifacts]
                subprocess.run(command, cwd=checkout, check=True)


# Each of the next three subclasses runs its template's jobs `plan`, `part` and `merge`.
# Its `run_template` leaves out the first `lost_jobs` of the parallel `part` jobs, and returns the exit code of `merge`.


class GitLab(CiSystem):
    config = template("gitlab-artifacts")

    def run_template(self, lost_jobs):
        assert self.run_job("plan") == 0
        total = self.config["part"]["parallel"]
        for index in range(lost_jobs, total):
            assert self.run_job("part", CI_NODE_INDEX=str(index + 1), CI_NODE_TOTAL=str(total)) == 0
        return self.run_job("merge")

    def run_job(self, name, **job_variables):
        job = self.config[name]
        checkout = self.new_checkout()
        shutil.copytree(self.artifacts, checkout, dirs_exist_ok=True)
        variables = {**self.config["variables"], "GITLAB_CI": "true", "CI_NODE_TOTAL": "1", **job_variables}
        exit_code = self.run_script(checkout, "\n".join(job["script"]), variables)
        self.store_artifacts(checkout, job["artifacts"]["paths"])
        return exit_code


class Buildkite(CiSystem):
    config = template("buildkite-artifacts")

    def run_template(self, lost_jobs):
        plan, part, merge = self.config["steps"]
        assert self.run_step(plan) == 0
        total = part["parallelism"]
        for index in range(lost_jobs, total):
            assert self.run_step(part, BUILDKITE_PARALLEL_JOB=str(index), BUILDKITE_PARALLEL_JOB_COUNT=str(total)) == 0
        return self.run_step(merge)

    def run_step(self, step, **job_variables):
        commands = step.get("commands") or [step["command"]]
        # `$$` is Buildkite's escape for a dollar sign that the shell is to see.
        script = "\n".join(commands).replace("$$", "$")
        checkout = self.new_checkout()
        exit_code = self.run_script(checkout, script, {**self.config["env"], **job_variables})
        self.store_artifacts(checkout, step["artifact_paths"])
        return exit_code


def expand_expressions(settings, context):
    """Replaces each `${{ a || b }}` in the values with the first of its names that the context has."""

    def evaluate(match):
        known_names = [name for name in match[1].split(" || ") if name in context]
        return str(context[known_names[0]])

    return {key: re.sub(r"\${{ (.*?) }}", evaluate, str(value)) for key, value in settings.items()}


class GitHubActions(CiSystem):
    config = template("github-artifacts")

    def __init__(self, project):
        super().__init__(project)
        self.outputs = project.new_folder() / "outputs"

    def run_template(self, lost_jobs, base_commit_name="github.event.pull_request.base.sha"):
        assert self.run_job("plan", {base_commit_name: "HEAD"}) == 0
        [output] = self.outputs.read_text().splitlines()
        cells = json.loads(output.removeprefix("matrix="))["include"]
        for cell in cells[lost_jobs:]:
            assert self.run_job("part", {f"matrix.{key}": value for key, value in cell.items()}) == 0
        return self.run_job("merge", {})

    def run_job(self, name, context):
        """Runs every step, also after a failure, so that the artifacts of a red job are uploaded."""
        exit_code = 0
        checkout = self.project.new_folder()
        for step in self.config["jobs"][name]["steps"]:
            action = step.get("uses", "").partition("@")[0]
            inputs = expand_expressions(step.get("with", {}), context)
            if action == "actions/checkout":
                checkout = self.new_checkout()
            elif action == "actions/upload-artifact":
                self.upload_artifact(checkout, inputs)
            elif action == "actions/download-artifact":
                self.download_artifacts(checkout, inputs)
            else:
                variables = {"GITHUB_ACTIONS": "true", "GITHUB_OUTPUT": str(self.outputs)}
                variables |= expand_expressions(step.get("env", {}), context)
                exit_code |= self.run_script(checkout, step["run"], variables)
        return exit_code

    def upload_artifact(self, checkout, inputs):
        """Like the real action, refuses some characters in names, and leaves out hidden files by default."""
        folder = checkout / inputs["path"]
        assert [path for path in folder.rglob("*") if re.search(r'["<>|*?:\r\n]', path.name)] == []
        ignore = None if inputs.get("include-hidden-files") == "True" else shutil.ignore_patterns(".*")
        if folder.exists():
            shutil.copytree(folder, self.artifacts / inputs["name"], ignore=ignore, dirs_exist_ok=True)

    def download_artifacts(self, checkout, inputs):
        target = checkout / inputs["path"]
        if "name" in inputs:
            shutil.copytree(self.artifacts / inputs["name"], target)
            return
        for artifact in self.artifacts.glob(inputs["pattern"]):
            shutil.copytree(artifact, target / artifact.name)


# The subclasses below run the templates that use the store. The project's own CI_RUN_STORE stands for the template's.
# `parts` returns a function for each parallel job, so that a test decides which of them leave the queue.


def without_store(variables):
    return {name: value for name, value in variables.items() if name != "CI_RUN_STORE"}


class SharedGitLab(CiSystem):
    config = template("gitlab")

    def parts(self):
        total = self.config["part"]["parallel"]
        indexes = range(1, total + 1)
        return [partial(self.run_in_child, "part", CI_NODE_INDEX=str(i), CI_NODE_TOTAL=str(total)) for i in indexes]

    def close(self):
        return self.run_in_child("close")

    def verdict(self):
        return self.run_job("verdict", CI_PIPELINE_ID="81")

    def run_in_child(self, name, **variables):
        """The trigger's variables are expanded in the parent pipeline."""
        for key, value in self.config["parts"]["variables"].items():
            variables[key] = value.replace("$CI_PIPELINE_ID", "81")
        return self.run_job(name, CI_PIPELINE_ID="82", **variables)

    def run_job(self, name, **job_variables):
        variables = {**without_store(self.config["variables"]), "GITLAB_CI": "true", **job_variables}
        return self.run_script(self.new_checkout(), "\n".join(self.config[name]["script"]), variables)


class SharedBuildkite(CiSystem):
    config = template("buildkite")

    def parts(self):
        total = self.config["steps"][0]["parallelism"]
        run_part = partial(self.run_step, "part", BUILDKITE_PARALLEL_JOB_COUNT=str(total))
        return [partial(run_part, BUILDKITE_PARALLEL_JOB=str(index)) for index in range(total)]

    def close(self):
        return self.run_step("close")

    def verdict(self):
        return self.run_step("verdict")

    def run_step(self, key, **job_variables):
        [command] = [step["command"] for step in self.config["steps"] if step["key"] == key]
        variables = {**without_store(self.config["env"]), "BUILDKITE_BUILD_ID": "0194-b1", **job_variables}
        return self.run_script(self.new_checkout(), command.replace("$$", "$"), variables)


class SharedGitHub(GitHubActions):
    config = template("github")

    def __init__(self, project):
        super().__init__(project)
        project.env |= {**without_store(self.config["env"]), "GITHUB_RUN_ID": "81"}

    def matrix(self):
        return [{"part": part} for part in self.config["jobs"]["part"]["strategy"]["matrix"]["part"]]

    def parts(self):
        cells = self.matrix()
        jobs = []
        for cell in cells:
            context = {f"matrix.{key}": value for key, value in cell.items()}
            jobs.append(partial(self.run_job, "part", {**context, "strategy.job-total": len(cells)}))
        return jobs

    def close(self):
        return self.run_job("close", {})

    def verdict(self):
        return self.run_job("verdict", {})


class SharedGitHubPipeline(SharedGitHub):
    config = template("github-pipeline")

    def matrix(self):
        assert self.run_job("choose", {"github.event.pull_request.base.sha": "HEAD"}) == 0
        return json.loads(self.outputs.read_text().removeprefix("matrix="))["include"]
