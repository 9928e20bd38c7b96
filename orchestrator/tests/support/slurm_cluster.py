"""Controls the real, throw-away Slurm cluster that ci/slurm starts, and makes things go wrong in it."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from processes import has_variable, kill_together, parent_of, process_name
from scratch import REPOSITORY, eventually

# Variables with these prefixes would point Slurm's commands at other jobs, or at another cluster.
SLURM_VARIABLE_PREFIXES = ("SLURM_", "SBATCH_", "SQUEUE_", "SCANCEL_", "SINFO_")


class Cluster:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(SLURM_VARIABLE_PREFIXES)}
        self.env["SLURM_CONF"] = str(self.folder / "slurm.conf")

    def call(self, *command):
        """Runs a command that must succeed, and returns its stdout."""
        finished = subprocess.run(command, env=self.env, cwd=self.folder, capture_output=True, text=True, timeout=300)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout.strip()

    def up(self):
        self.call(REPOSITORY / "ci/slurm", "up", self.folder)

    def down(self):
        self.call(REPOSITORY / "ci/slurm", "down", self.folder)

    def live_jobs(self):
        return self.call("squeue", "--noheader", "--format=%i").split()

    def job_field(self, job, field):
        """One of the fields of `squeue --Format`, also for a job that has ended."""
        return self.call("squeue", "--noheader", "--states=all", f"--jobs={job}", f"--Format={field}:200")

    def submit(self, command, *args):
        """Returns the id of the new job."""
        return self.call("sbatch", "--parsable", "--output=/dev/null", *args, f"--wrap={command}")

    def preempt(self, job):
        node = self.job_field(job, "NodeList")
        self.submit("true", "--partition=urgent", "--exclusive", f"--nodelist={node}")

    def kill_processes_of_node(self, node, pids):
        """Kills the node's slurmd together with these processes."""
        slurmd = int((self.folder / f"{node}.pid").read_text())
        kill_together([slurmd, *pids])

    def kill_node(self, node, pids=()):
        self.kill_processes_of_node(node, pids)
        # Slurm would take minutes to notice by itself.
        self.call("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=killed")

    def reset(self):
        """Brings back the nodes that are down, and cancels every job."""
        down_nodes = self.call("sinfo", "--noheader", "--Node", "--partition=main", "--states=down", "-o%N").split()
        for node in down_nodes:
            self.call("scontrol", "update", f"NodeName={node}", "State=RESUME")
        self.up()
        jobs = self.live_jobs()
        if jobs:
            self.call("scancel", "--quiet", *jobs)
            eventually(lambda: not self.live_jobs())


def processes_of_job(project, job):
    """The pids of the project's processes that belong to this job, and of the slurmstepd above them."""
    pids = set()
    for pid in project.survivors():
        with suppress(OSError):
            if has_variable(pid, "SLURM_JOB_ID", job):
                pids.add(pid)
                parent = parent_of(pid)
                if process_name(parent).startswith("slurmstepd"):
                    pids.add(parent)
    return pids
