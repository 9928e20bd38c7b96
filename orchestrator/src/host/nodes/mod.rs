//! The other nodes of the Slurm job in which ci-run runs. Start reading in [`group`].
//!
//! Slurm owns the nodes, so everything here is a job step that `srun` starts, and nothing listens
//! on a port. A step runs this binary in the mode of `on_node`, and talks over the standard
//! streams that `srun` forwards. Each node has one step that holds its ports, and one more for
//! each server that is placed on it.

pub mod allocation;
pub mod group;
pub mod janitor;
pub mod on_node;
mod protocol;
pub mod server;
mod step;
pub mod time_limit;

pub use protocol::NodeGpu;
