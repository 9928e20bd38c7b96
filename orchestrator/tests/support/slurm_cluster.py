"""The real Slurm that `ci/slurm` starts, and the things that go wrong with it."""

import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

from scratch import REPOSITORY, eventually


class Cluster:
    def __init__(self, folder):
        self.folder = Path(folder)
        foreign = ("SLURM_", "SBATCH_", "SQUEUE_", "SCANCEL_", "SINFO_")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        self.env["SLURM_CONF"] = str(self.folder / "slurm.conf")

    def call(self, *words):
        done = subprocess.run(words, env=self.env, cwd=self.folder, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def up(self):
        self.call(REPOSITORY / "ci/slurm", "up", self.folder)

    def down(self):
        self.call(REPOSITORY / "ci/slurm", "down", self.folder)

    def live(self):
        return self.call("squeue", "--noheader", "--format=%i").split()

    def show(self, job, field):
        return self.call("squeue", "--noheader", "--states=all", f"--jobs={job}", f"--Format={field}:200")

    def submit(self, command, *args):
        return self.call("sbatch", "--parsable", "--output=/dev/null", *args, f"--wrap={command}")

    def preempt(self, job):
        self.submit("true", "--partition=urgent", "--exclusive", f"--nodelist={self.show(job, 'NodeList')}")

    def kill_node(self, node, processes=()):
        """Kills its slurmd and these processes in one instant. Slurm is told, as it would take minutes to notice."""
        victims = [int((self.folder / f"{node}.pid").read_text()), *processes]
        for number in signal.SIGSTOP, signal.SIGKILL:
            for pid in victims:
                with suppress(ProcessLookupError):
                    os.kill(pid, number)
        self.call("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=killed")

    def mend(self):
        for node in self.call("sinfo", "--noheader", "--Node", "--partition=main", "--states=down", "-o%N").split():
            self.call("scontrol", "update", f"NodeName={node}", "State=RESUME")
        self.up()
        if jobs := self.live():
            self.call("scancel", "--quiet", *jobs)
            eventually(lambda: not self.live())


def processes_of(job, pids):
    """Those of these processes that are the job's, and the slurmstepd above them."""
    found = set()
    for pid in pids:
        with suppress(OSError):
            if f"SLURM_JOB_ID={job}".encode() in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0"):
                parent = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
                is_step = Path(f"/proc/{parent}/comm").read_text().startswith("slurmstepd")
                found |= {pid, parent} if is_step else {pid}
    return found
