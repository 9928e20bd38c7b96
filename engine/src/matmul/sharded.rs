//! Tensor parallelism: each child process holds a band of every matrix's columns.
//!
//! Splitting by rows would need a sum across workers, which would round differently from a single
//! process.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Device, Matmul, Matrix, Placement};
use crate::worker::{self, Worker};
use crate::{Result, chunks};

/// The header of a message to a shard. The floats after it are the band's values, or the input to
/// multiply.
#[derive(Serialize, Deserialize)]
enum ShardCommand {
    Load { id: usize, columns: usize },
    Multiply { id: usize },
}

/// The backend that splits each product among child processes, which are called shards.
pub(crate) struct Sharded {
    workers: Vec<Worker>,
    placement: Vec<Placement>,
    /// The numbers of rows and of columns in each whole matrix, by id.
    shapes: HashMap<usize, (usize, usize)>,
}

impl Sharded {
    /// Starts a shard for each rank, and waits until all have opened their devices.
    pub(crate) fn spawn(device: Device, ranks: Range<usize>) -> Result<Self> {
        let mut workers = Vec::new();
        for rank in ranks {
            workers.push(Worker::spawn("shard", &(device, rank))?);
        }
        let mut placement = Vec::new();
        for worker in &mut workers {
            let (shard_placement, _) =
                worker::receive_required::<Vec<Placement>>(&mut worker.output)?;
            placement.extend(shard_placement);
        }
        Ok(Self {
            workers,
            placement,
            shapes: HashMap::new(),
        })
    }
}

impl Matmul for Sharded {
    fn load(&mut self, id: usize, matrix: Matrix) -> Result<()> {
        self.shapes.insert(id, (matrix.rows(), matrix.columns));
        let bands = chunks(matrix.columns, self.workers.len());
        for (band, worker) in bands.zip(&mut self.workers) {
            let mut band_values = Vec::with_capacity(matrix.rows() * band.len());
            for row in matrix.values.chunks_exact(matrix.columns) {
                band_values.extend_from_slice(&row[band.clone()]);
            }
            let command = ShardCommand::Load {
                id,
                columns: band.len(),
            };
            worker::send(&mut worker.input, &command, &band_values)?;
        }
        Ok(())
    }

    fn multiply(&mut self, id: usize, input: &[f32]) -> Result<Vec<f32>> {
        // Every shard receives the input before any result is awaited, so that they compute in
        // parallel.
        for worker in &mut self.workers {
            worker::send(&mut worker.input, &ShardCommand::Multiply { id }, input)?;
        }
        let (rows, columns) = self.shapes[&id];
        let mut output = vec![0.0; input.len() / rows * columns];
        let bands = chunks(columns, self.workers.len());
        for (band, worker) in bands.zip(&mut self.workers) {
            let ((), band_product) = worker::receive_required(&mut worker.output)?;
            let band_rows = band_product.chunks_exact(band.len());
            for (row, band_row) in output.chunks_exact_mut(columns).zip(band_rows) {
                row[band.clone()].copy_from_slice(band_row);
            }
        }
        Ok(output)
    }

    fn placement(&self) -> Vec<Placement> {
        self.placement.clone()
    }
}

/// The main function of a shard's process. The shard exits when its parent does.
pub(crate) fn run_child() -> Result<()> {
    let mut input = io::stdin().lock();
    let mut output = io::stdout().lock();
    let ((device, rank), _) = worker::receive_required(&mut input)?;
    let mut backend = super::open(device, rank)?;
    worker::send(&mut output, &backend.placement(), &[])?;
    while let Some((command, values)) = worker::receive(&mut input)? {
        match command {
            ShardCommand::Load { id, columns } => backend.load(id, Matrix { columns, values })?,
            ShardCommand::Multiply { id } => {
                let product = backend.multiply(id, &values)?;
                worker::send(&mut output, &(), &product)?;
            }
        }
    }
    Ok(())
}
