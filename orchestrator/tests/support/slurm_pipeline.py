"""Follows a pipeline on Slurm. Its tests wait at a gate: they create `held-JOB`, and pass at `go-JOB` or `go-all`."""

from pipelines import pipeline_state
from scratch import eventually, results_in


class Pipeline:
    """A pipeline on Slurm, running in the background."""

    def __init__(self, project, *flags, out=None):
        self.project = project
        self.out = out or project.new_folder()
        self.jobs_seen_at_gate = set()
        self.process, self.console = project.spawn_logged("pipeline", "--executor", "slurm", "--out", self.out, *flags)

    def resume(self):
        self.process, self.console = self.project.spawn_logged("pipeline", "--resume", self.out)

    def next_job_at_gate(self):
        """Waits until another job reaches the gate, and returns its id."""

        def new_jobs():
            assert self.process.poll() is None, self.console.read_text()
            jobs = {file.name.removeprefix("held-") for file in self.project.root.glob("held-*")}
            return jobs - self.jobs_seen_at_gate

        job = min(eventually(new_jobs, 60))
        self.jobs_seen_at_gate.add(job)
        return job

    def open_gate(self, job="all"):
        (self.project.root / f"go-{job}").touch()

    def wait_for_output(self, text):
        eventually(lambda: text in self.console.read_text(), 60)

    def wait_for_exit(self, code):
        """Returns the console's text."""
        assert self.process.wait(60) == code, self.console.read_text()
        return self.console.read_text()

    def stage(self, name="Unit"):
        return results_in(self.out / f"{name}-1")

    @property
    def jobs(self):
        return pipeline_state(self.out)["jobs"]
