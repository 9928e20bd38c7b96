//! Starts this binary on a node, as a step of the current Slurm job.

use std::ffi::OsString;
use std::io::{self, PipeReader, PipeWriter};
use std::path::Path;

use super::on_node::MODE;
use super::protocol::Order;
use crate::error::{OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::json_lines;
use crate::host::process::tree::{Tree, TreeEnd, TreeSpec};

/// These options also override the defaults that `srun` takes from the job's variables.
const SRUN_OPTIONS: [&str; 9] = [
    "--nodes=1",
    "--ntasks=1",
    "--ntasks-per-node=1",
    // The step shares the node's CPUs, memory and GPUs with the job's other steps.
    "--overlap",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    "--input=all",
    "--quiet",
];

/// A running `srun`. Dropping it makes Slurm kill the step.
pub struct Step {
    pub srun: Tree,
    /// `None` once the step has been told to end.
    orders: Option<PipeWriter>,
}

impl Step {
    /// The command of a step. `binary` must be a path that the node has too.
    pub fn command(node: &str, binary: &Path) -> TreeSpec {
        // That variable would put a label in front of each report.
        let srun = ["env", "-u", "SLURM_LABELIO", "srun"];
        let mut argv = srun.map(OsString::from).to_vec();
        argv.extend(SRUN_OPTIONS.map(OsString::from));
        argv.push(format!("--nodelist={node}").into());
        argv.push(binary.into());
        argv.push(MODE.into());
        TreeSpec::new(argv, ".")
    }

    /// Returns the step, and the stream of its reports.
    pub fn start(
        mut spec: TreeSpec,
        first_order: &Order,
        on_gone: impl FnOnce(TreeEnd) + Send + 'static,
    ) -> Result<(Self, PipeReader)> {
        let (stdin, orders) = io::pipe().or_machine_fault(|| "make a pipe")?;
        let (reports, stdout) = io::pipe().or_machine_fault(|| "make a pipe")?;
        spec.stdin = stdin.into();
        spec.stdout = stdout.into();
        let step = Self {
            srun: Tree::spawn(spec, on_gone)?,
            orders: Some(orders),
        };
        step.send(first_order);
        Ok((step, reports))
    }

    /// A failed write needs no handling: the step is gone, and its reports end.
    pub fn send(&self, order: &Order) {
        if let Some(orders) = &self.orders {
            json_lines::send(orders, order).or_log("send an order to a node");
        }
    }

    /// Tells the step to clean up and exit.
    pub fn close(&mut self) {
        self.orders = None;
    }
}
