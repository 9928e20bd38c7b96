//! Matrix products on the CPU.

use std::collections::HashMap;

use super::{Matmul, Matrix, Placement};
use crate::Result;

/// The backend that multiplies on the calling thread.
#[derive(Default)]
pub struct Cpu {
    matrices: HashMap<usize, Matrix>,
}

impl Matmul for Cpu {
    fn load(&mut self, id: usize, matrix: Matrix) -> Result<()> {
        self.matrices.insert(id, matrix);
        Ok(())
    }

    fn multiply(&mut self, id: usize, input: &[f32]) -> Result<Vec<f32>> {
        Ok(product(input, &self.matrices[&id]))
    }

    fn placement(&self) -> Vec<Placement> {
        vec![Placement::in_this_process("cpu")]
    }
}

fn product(input: &[f32], matrix: &Matrix) -> Vec<f32> {
    let mut output = vec![0.0; input.len() / matrix.rows() * matrix.columns];
    let input_rows = input.chunks_exact(matrix.rows());
    let output_rows = output.chunks_exact_mut(matrix.columns);
    for (input_row, sums) in input_rows.zip(output_rows) {
        let weight_rows = matrix.values.chunks_exact(matrix.columns);
        for (x, weights) in input_row.iter().zip(weight_rows) {
            for (sum, weight) in sums.iter_mut().zip(weights) {
                *sum += x * weight;
            }
        }
    }
    output
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn multiplies_each_row_by_the_matrix_loaded_last() {
        let replaced = Matrix {
            columns: 1,
            values: vec![9.0],
        };
        let latest = Matrix {
            columns: 3,
            values: vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
        };
        let mut cpu = Cpu::default();
        cpu.load(7, replaced).unwrap();
        cpu.load(7, latest).unwrap();
        assert_eq!(
            cpu.multiply(7, &[1.0, 0.0, 2.0, -1.0]).unwrap(),
            [1.0, 2.0, 3.0, -2.0, -1.0, 0.0]
        );
    }
}
