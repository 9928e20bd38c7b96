//! A decoder-only transformer that reads bytes and writes printable ASCII. Its weights come from a seed.

mod attention;
mod kv;
#[cfg(test)]
mod tests;

use crate::Result;
use crate::matmul::{Matmul, Matrix, Placement};
use crate::rng::Rng;
pub use kv::KvCache;

pub(crate) const CONTEXT: usize = 1024;
/// Logit `i` stands for the byte `FIRST_TOKEN + i`.
pub(crate) const FIRST_TOKEN: u8 = b' ';
pub const VOCABULARY: usize = 95;
const DIM: usize = 128;
const HEAD_DIM: usize = 32;
const HIDDEN: usize = 256;
const LAYERS: usize = 3;

/// A layer's matrices, in the order of their ids: query-key-value, attention output, up, down.
const LAYER_SHAPES: [(usize, usize); 4] =
    [(DIM, 3 * DIM), (DIM, DIM), (DIM, HIDDEN), (HIDDEN, DIM)];
const HEAD: usize = LAYERS * LAYER_SHAPES.len();
const TOKEN_TABLE: usize = HEAD + 1;
const POSITION_TABLE: usize = HEAD + 2;

/// Tokens that continue one sequence.
pub struct Segment<'a> {
    pub tokens: &'a [u8],
    pub kv: &'a mut KvCache,
}

pub struct Model {
    backend: Box<dyn Matmul>,
    seed: u64,
    token_table: Vec<f32>,
    position_table: Vec<f32>,
}

impl Model {
    pub fn new(backend: Box<dyn Matmul>, seed: u64) -> Result<Self> {
        let mut model = Self {
            backend,
            seed,
            token_table: Vec::new(),
            position_table: Vec::new(),
        };
        model.load(seed)?;
        Ok(model)
    }

    pub(crate) fn load(&mut self, seed: u64) -> Result<()> {
        let uniform = |id: usize, len: usize, bound: f32| -> Vec<f32> {
            let mut rng = Rng::keyed([seed, id as u64]);
            (0..len).map(|_| (2.0 * rng.unit() - 1.0) * bound).collect()
        };
        let shapes = LAYER_SHAPES
            .repeat(LAYERS)
            .into_iter()
            .chain([(DIM, VOCABULARY)]);
        for (id, (rows, columns)) in shapes.enumerate() {
            // This bound keeps the variance of a product equal to that of its input.
            let values = uniform(id, rows * columns, (3.0 / rows as f32).sqrt());
            self.backend.load(id, Matrix { columns, values })?;
        }
        self.token_table = uniform(TOKEN_TABLE, 256 * DIM, 2.0);
        self.position_table = uniform(POSITION_TABLE, CONTEXT * DIM, 2.0);
        self.seed = seed;
        Ok(())
    }

    pub(crate) fn seed(&self) -> u64 {
        self.seed
    }

    pub(crate) fn placement(&self) -> Vec<Placement> {
        self.backend.placement()
    }

    /// Extends each segment's cache, and returns `VOCABULARY` logits for the token that follows each.
    pub fn forward(&mut self, batch: &mut [Segment]) -> Result<Vec<f32>> {
        let mut state = self.embed(batch);
        for layer in 0..LAYERS {
            let [qkv, out, up, down] =
                std::array::from_fn(|index| layer * LAYER_SHAPES.len() + index);
            let projected = self.backend.multiply(qkv, &normalized(&state))?;
            add(
                &mut state,
                &self
                    .backend
                    .multiply(out, &attention::attend(layer, batch, &projected))?,
            );
            let mut hidden = self.backend.multiply(up, &normalized(&state))?;
            hidden.iter_mut().for_each(|x| *x = x.max(0.0));
            add(&mut state, &self.backend.multiply(down, &hidden)?);
        }
        let (mut last_rows, mut end) = (Vec::new(), 0);
        for segment in batch {
            end += segment.tokens.len() * DIM;
            last_rows.extend_from_slice(&state[end - DIM..end]);
        }
        self.backend.multiply(HEAD, &normalized(&last_rows))
    }

    fn embed(&self, batch: &[Segment]) -> Vec<f32> {
        let mut state = Vec::new();
        for segment in batch {
            for (position, &token) in (segment.kv.len()..).zip(segment.tokens) {
                let token = &self.token_table[usize::from(token) * DIM..][..DIM];
                state.extend(
                    token
                        .iter()
                        .zip(&self.position_table[position * DIM..])
                        .map(|(a, b)| a + b),
                );
            }
        }
        state
    }
}

/// RMS normalisation of each row.
fn normalized(state: &[f32]) -> Vec<f32> {
    let mut state = state.to_vec();
    for row in state.chunks_exact_mut(DIM) {
        let scale = (row.iter().map(|x| x * x).sum::<f32>() / DIM as f32 + 1e-5)
            .sqrt()
            .recip();
        row.iter_mut().for_each(|x| *x *= scale);
    }
    state
}

fn add(state: &mut [f32], update: &[f32]) {
    state
        .iter_mut()
        .zip(update)
        .for_each(|(x, delta)| *x += delta);
}
