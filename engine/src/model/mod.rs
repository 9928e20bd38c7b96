//! A decoder-only transformer that reads bytes and writes printable ASCII. Its weights come from a
//! seed.

mod attention;
mod kv;
#[cfg(test)]
mod tests;

use crate::Result;
use crate::matmul::{Matmul, Matrix, Placement};
use crate::rng::Rng;
pub use kv::KvCache;

/// The maximum number of tokens in a sequence, prompt included.
pub(crate) const CONTEXT: usize = 1024;
/// Logit `i` stands for the byte `FIRST_TOKEN + i`.
pub(crate) const FIRST_TOKEN: u8 = b' ';
/// The number of tokens that the model can write: the printable ASCII characters.
pub const VOCABULARY: usize = 95;
/// The width of a token's state.
const DIM: usize = 128;
/// The width of one attention head.
const HEAD_DIM: usize = 32;
/// The width of the feed-forward network's hidden layer.
const HIDDEN: usize = 256;
const LAYERS: usize = 3;

/// The rows and columns of a layer's matrices, in the order of their ids: query-key-value,
/// attention output, up, down.
const LAYER_SHAPES: [(usize, usize); 4] =
    [(DIM, 3 * DIM), (DIM, DIM), (DIM, HIDDEN), (HIDDEN, DIM)];

// The ids of the remaining weights follow those of the layers. An id also seeds its weights' random
// values.
const OUTPUT_HEAD_ID: usize = LAYERS * LAYER_SHAPES.len();
const TOKEN_TABLE_ID: usize = OUTPUT_HEAD_ID + 1;
const POSITION_TABLE_ID: usize = OUTPUT_HEAD_ID + 2;

/// One sequence's share of a batch: its next tokens, and the cache of those before them.
pub struct Segment<'a> {
    pub tokens: &'a [u8],
    pub kv: &'a mut KvCache,
}

/// The transformer. The backend holds its matrices, and only the embedding tables are kept here.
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

    /// Replaces all weights with those of `seed`.
    pub(crate) fn load(&mut self, seed: u64) -> Result<()> {
        let mut shapes = LAYER_SHAPES.repeat(LAYERS);
        // The last matrix is the output head.
        shapes.push((DIM, VOCABULARY));
        for (id, (rows, columns)) in shapes.into_iter().enumerate() {
            // This bound keeps the variance of a product equal to that of its input.
            let bound = (3.0 / rows as f32).sqrt();
            let values = random_weights(seed, id, rows * columns, bound);
            self.backend.load(id, Matrix { columns, values })?;
        }
        self.token_table = random_weights(seed, TOKEN_TABLE_ID, 256 * DIM, 2.0);
        self.position_table = random_weights(seed, POSITION_TABLE_ID, CONTEXT * DIM, 2.0);
        self.seed = seed;
        Ok(())
    }

    pub(crate) fn seed(&self) -> u64 {
        self.seed
    }

    pub(crate) fn placement(&self) -> Vec<Placement> {
        self.backend.placement()
    }

    /// Extends each segment's cache, and returns `VOCABULARY` logits for the token that follows
    /// each.
    pub fn forward(&mut self, batch: &mut [Segment]) -> Result<Vec<f32>> {
        let mut state = self.embed(batch);
        for layer in 0..LAYERS {
            self.apply_layer(layer, batch, &mut state)?;
        }
        let last_rows = last_row_of_each_segment(batch, &state);
        self.backend
            .multiply(OUTPUT_HEAD_ID, &normalized(&last_rows))
    }

    /// Returns the initial state, which has a row of `DIM` floats for each token of the batch.
    fn embed(&self, batch: &[Segment]) -> Vec<f32> {
        let mut state = Vec::new();
        for segment in batch {
            let first_position = segment.kv.len();
            for (position, &token) in (first_position..).zip(segment.tokens) {
                let token_row = &self.token_table[usize::from(token) * DIM..][..DIM];
                let position_row = &self.position_table[position * DIM..];
                state.extend(token_row.iter().zip(position_row).map(|(a, b)| a + b));
            }
        }
        state
    }

    /// Adds the output of the layer's attention to `state`, and then that of its feed-forward
    /// network.
    fn apply_layer(
        &mut self,
        layer: usize,
        batch: &mut [Segment],
        state: &mut [f32],
    ) -> Result<()> {
        let qkv_id = layer * LAYER_SHAPES.len();
        let attention_output_id = qkv_id + 1;
        let up_id = qkv_id + 2;
        let down_id = qkv_id + 3;

        let projected = self.backend.multiply(qkv_id, &normalized(state))?;
        let attended = attention::attend(layer, batch, &projected);
        add(
            state,
            &self.backend.multiply(attention_output_id, &attended)?,
        );

        let mut hidden = self.backend.multiply(up_id, &normalized(state))?;
        relu(&mut hidden);
        add(state, &self.backend.multiply(down_id, &hidden)?);
        Ok(())
    }
}

/// Returns `count` values that are uniformly distributed between `-bound` and `bound`.
fn random_weights(seed: u64, id: usize, count: usize, bound: f32) -> Vec<f32> {
    let mut rng = Rng::keyed([seed, id as u64]);
    (0..count)
        .map(|_| (2.0 * rng.unit() - 1.0) * bound)
        .collect()
}

fn last_row_of_each_segment(batch: &[Segment], state: &[f32]) -> Vec<f32> {
    let mut rows = Vec::new();
    let mut segment_end = 0;
    for segment in batch {
        segment_end += segment.tokens.len() * DIM;
        rows.extend_from_slice(&state[segment_end - DIM..segment_end]);
    }
    rows
}

/// Returns a copy of `state` in which each row is divided by its root mean square.
fn normalized(state: &[f32]) -> Vec<f32> {
    let mut state = state.to_vec();
    for row in state.chunks_exact_mut(DIM) {
        let mean_square = row.iter().map(|x| x * x).sum::<f32>() / DIM as f32;
        let scale = (mean_square + 1e-5).sqrt().recip();
        for x in row {
            *x *= scale;
        }
    }
    state
}

fn relu(values: &mut [f32]) {
    for x in values {
        *x = x.max(0.0);
    }
}

fn add(state: &mut [f32], update: &[f32]) {
    for (x, delta) in state.iter_mut().zip(update) {
        *x += delta;
    }
}
