//! Tensor parallelism: each child process holds a band of every matrix's columns.
//!
//! Splitting rows would need a sum across workers, which would round differently.

use std::collections::HashMap;
use std::io;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Device, Matmul, Matrix, Placement};
use crate::worker::{self, Worker};
use crate::{Result, chunks};

#[derive(Serialize, Deserialize)]
enum Order {
    Load { id: usize, columns: usize },
    Multiply { id: usize },
}

pub(crate) struct Sharded {
    workers: Vec<Worker>,
    placement: Vec<Placement>,
    /// Rows and columns of each whole matrix.
    shapes: HashMap<usize, (usize, usize)>,
}

impl Sharded {
    pub(crate) fn spawn(device: Device, ranks: Range<usize>) -> Result<Self> {
        let mut workers = ranks
            .map(|rank| Worker::spawn("shard", &(device, rank)))
            .collect::<Result<Vec<_>>>()?;
        let mut placement = Vec::new();
        for worker in &mut workers {
            placement.extend(worker::expect::<Vec<Placement>>(&mut worker.output)?.0);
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
        for (band, worker) in chunks(matrix.columns, self.workers.len()).zip(&mut self.workers) {
            let rows: Vec<_> = matrix
                .values
                .chunks_exact(matrix.columns)
                .map(|row| &row[band.clone()])
                .collect();
            worker::send(
                &mut worker.input,
                &Order::Load {
                    id,
                    columns: band.len(),
                },
                &rows.concat(),
            )?;
        }
        Ok(())
    }

    fn multiply(&mut self, id: usize, input: &[f32]) -> Result<Vec<f32>> {
        // All are asked before any is awaited, so that they work side by side.
        for worker in &mut self.workers {
            worker::send(&mut worker.input, &Order::Multiply { id }, input)?;
        }
        let (rows, columns) = self.shapes[&id];
        let mut output = vec![0.0; input.len() / rows * columns];
        for (band, worker) in chunks(columns, self.workers.len()).zip(&mut self.workers) {
            let ((), product) = worker::expect(&mut worker.output)?;
            for (row, part) in output
                .chunks_exact_mut(columns)
                .zip(product.chunks_exact(band.len()))
            {
                row[band.clone()].copy_from_slice(part);
            }
        }
        Ok(output)
    }

    fn placement(&self) -> Vec<Placement> {
        self.placement.clone()
    }
}

/// The child's side. It ends when its parent does.
pub(crate) fn work() -> Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    let ((device, rank), _) = worker::expect(&mut input)?;
    let mut backend = super::open(device, rank)?;
    worker::send(&mut output, &backend.placement(), &[])?;
    while let Some((order, values)) = worker::receive(&mut input)? {
        match order {
            Order::Load { id, columns } => backend.load(id, Matrix { columns, values })?,
            Order::Multiply { id } => {
                worker::send(&mut output, &(), &backend.multiply(id, &values)?)?
            }
        }
    }
    Ok(())
}
