use std::ops::Range;

use super::{DIM, LAYERS};

/// A token's key, then its value.
pub(super) const ENTRY: usize = 2 * DIM;

/// The keys and values of one sequence, for each layer.
#[derive(Default)]
pub struct KvCache {
    pub(super) layers: [Vec<f32>; LAYERS],
}

#[expect(clippy::len_without_is_empty)]
impl KvCache {
    /// In tokens.
    pub fn len(&self) -> usize {
        self.layers[LAYERS - 1].len() / ENTRY
    }

    pub(crate) fn copy(&self, tokens: Range<usize>) -> Self {
        Self {
            layers: self
                .layers
                .each_ref()
                .map(|layer| layer[tokens.start * ENTRY..tokens.end * ENTRY].to_vec()),
        }
    }

    pub(crate) fn append(&mut self, other: &Self) {
        self.layers
            .iter_mut()
            .zip(&other.layers)
            .for_each(|(layer, more)| layer.extend_from_slice(more));
    }
}
