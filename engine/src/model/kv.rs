//! The KV cache of one sequence.

use std::ops::Range;

use super::{DIM, LAYERS};

/// The number of floats that one token takes in one layer: its key, followed by its value.
pub(super) const ENTRY: usize = 2 * DIM;

/// The keys and values of one sequence, for each layer.
#[derive(Default)]
pub struct KvCache {
    pub(super) layers: [Vec<f32>; LAYERS],
}

#[expect(clippy::len_without_is_empty)]
impl KvCache {
    /// Returns the number of tokens in the cache.
    pub fn len(&self) -> usize {
        self.layers[LAYERS - 1].len() / ENTRY
    }

    /// Returns a new cache that holds only the given range of tokens.
    pub(crate) fn copy(&self, tokens: Range<usize>) -> Self {
        let start = tokens.start * ENTRY;
        let end = tokens.end * ENTRY;
        let layers = self
            .layers
            .each_ref()
            .map(|layer| layer[start..end].to_vec());
        Self { layers }
    }

    pub(crate) fn append(&mut self, other: &Self) {
        for (layer, other_layer) in self.layers.iter_mut().zip(&other.layers) {
            layer.extend_from_slice(other_layer);
        }
    }
}
