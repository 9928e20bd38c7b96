//! The seam behind which every product with a weight matrix runs.
//!
//! Each backend sums an output element in the same order, with no fused multiply-add. So results do not depend on
//! the batch or on how columns are split.

mod cpu;
mod cuda;
pub(crate) mod sharded;

use serde::{Deserialize, Serialize};

use crate::Result;
pub use cpu::Cpu;

/// Row-major, with one row for each input and one column for each output.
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

pub trait Matmul: Send {
    /// Keeps `matrix` under `id`, in place of any before it.
    fn load(&mut self, id: usize, matrix: Matrix) -> Result<()>;
    /// Multiplies each row of `input` by the matrix `id`.
    fn multiply(&mut self, id: usize, input: &[f32]) -> Result<Vec<f32>>;
    fn placement(&self) -> Vec<Placement>;
}

/// A process that computes products, and the device that it uses.
#[derive(Clone, Serialize, Deserialize)]
pub struct Placement {
    pub pid: u32,
    pub device: String,
}

impl Placement {
    fn here(device: &str) -> Vec<Self> {
        vec![Self {
            pid: std::process::id(),
            device: device.to_owned(),
        }]
    }
}

#[derive(Clone, Copy, clap::ValueEnum, Serialize, Deserialize)]
pub enum Device {
    Auto,
    Cpu,
    Cuda,
}

/// Ranks take the visible GPUs in turn, and share them when there are too few.
pub(crate) fn open(device: Device, rank: usize) -> Result<Box<dyn Matmul>> {
    if let Device::Cpu = device {
        return Ok(Box::<Cpu>::default());
    }
    match (cuda::devices(), device) {
        (Ok(devices), _) => Ok(Box::new(cuda::Cuda::open(&devices, rank % devices.len())?)),
        (Err(why), Device::Cuda) => {
            Err(format!("--device cuda: {why}; use --device cpu or auto").into())
        }
        (Err(why), _) => {
            eprintln!("engine: rank {rank} uses the CPU: {why}");
            Ok(Box::<Cpu>::default())
        }
    }
}
