use std::collections::HashMap;

use super::{Matmul, Matrix, Placement};
use crate::Result;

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
        Placement::here("cpu")
    }
}

fn product(input: &[f32], matrix: &Matrix) -> Vec<f32> {
    let mut output = vec![0.0; input.len() / matrix.rows() * matrix.columns];
    for (input, sums) in input
        .chunks_exact(matrix.rows())
        .zip(output.chunks_exact_mut(matrix.columns))
    {
        for (x, weights) in input.iter().zip(matrix.values.chunks_exact(matrix.columns)) {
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
        let mut cpu = Cpu::default();
        cpu.load(
            7,
            Matrix {
                columns: 1,
                values: vec![9.0],
            },
        )
        .unwrap();
        cpu.load(
            7,
            Matrix {
                columns: 3,
                values: vec![1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
            },
        )
        .unwrap();
        assert_eq!(
            cpu.multiply(7, &[1.0, 0.0, 2.0, -1.0]).unwrap(),
            [1.0, 2.0, 3.0, -2.0, -1.0, 0.0]
        );
    }
}
