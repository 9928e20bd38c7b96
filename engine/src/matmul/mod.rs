//! The interface for all products with a weight matrix, and the choice of a backend for it.
//!
//! Every backend sums an output element in the same order, with no fused multiply-add. Results
//! therefore do not depend on the batch, or on how the columns are split among workers.

mod cpu;
mod cuda;
pub(crate) mod sharded;

use serde::{Deserialize, Serialize};

use crate::Result;
pub use cpu::Cpu;

/// A weight matrix in row-major order, with a row for each input feature and a column for each
/// output feature.
#[derive(Clone, Default)]
pub struct Matrix {
    pub columns: usize,
    pub values: Vec<f32>,
}

impl Matrix {
    fn rows(&self) -> usize {
        self.values.len() / self.columns
    }
}

/// A backend that stores weight matrices and multiplies by them.
pub trait Matmul: Send {
    /// Stores `matrix` under `id`, replacing any earlier matrix with that id.
    fn load(&mut self, id: usize, matrix: Matrix) -> Result<()>;
    /// Multiplies each row of `input` by the matrix `id`.
    fn multiply(&mut self, id: usize, input: &[f32]) -> Result<Vec<f32>>;
    /// Returns the processes that compute this backend's products.
    fn placement(&self) -> Vec<Placement>;
}

/// A process that computes products, and the device that it uses.
#[derive(Clone, Serialize, Deserialize)]
pub struct Placement {
    pub pid: u32,
    pub device: String,
}

impl Placement {
    fn in_this_process(device: &str) -> Self {
        Self {
            pid: std::process::id(),
            device: device.to_owned(),
        }
    }
}

/// The value of `--device`.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
pub enum Device {
    Auto,
    Cpu,
    Cuda,
}

/// Opens the backend for one rank. Ranks take the visible GPUs round-robin, so they share GPUs if
/// there are too few.
pub(crate) fn open(device: Device, rank: usize) -> Result<Box<dyn Matmul>> {
    if device == Device::Cpu {
        return Ok(Box::<Cpu>::default());
    }
    match cuda::devices() {
        Ok(gpus) => {
            let ordinal = rank % gpus.len();
            Ok(Box::new(cuda::Cuda::open(&gpus, ordinal)?))
        }
        Err(error) if device == Device::Cuda => {
            Err(format!("--device cuda: {error}; use --device cpu or auto").into())
        }
        Err(error) => {
            eprintln!("engine: rank {rank} uses the CPU: {error}");
            Ok(Box::<Cpu>::default())
        }
    }
}
