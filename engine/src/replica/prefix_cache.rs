//! The prefix cache, which saves prefill work when a prompt starts like an earlier one.

use std::collections::HashMap;

use crate::model::KvCache;

/// The number of tokens in a block.
const BLOCK: usize = 16;

/// Holds the keys and values of past prompts in blocks, and evicts the least recently used blocks.
pub struct PrefixCache {
    /// A block's key is the whole prompt up to the block's end, because its contents depend on all
    /// of those tokens.
    blocks: HashMap<Vec<u8>, Block>,
    /// The maximum number of blocks.
    capacity: usize,
    /// A logical clock, which ticks for each stored block.
    clock: u64,
}

struct Block {
    kv: KvCache,
    last_used: u64,
}

impl PrefixCache {
    pub fn new(capacity: usize) -> Self {
        Self {
            blocks: HashMap::new(),
            capacity,
            clock: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.blocks.len()
    }

    pub(super) fn clear(&mut self) {
        self.blocks.clear();
    }

    /// Returns the keys and values of the prompt's longest cached prefix.
    ///
    /// The prefix never covers the whole prompt, because the model must read at least one token to
    /// produce logits.
    pub fn lookup(&self, prompt: &[u8]) -> KvCache {
        let mut kv = KvCache::default();
        for end in (BLOCK..prompt.len()).step_by(BLOCK) {
            let Some(block) = self.blocks.get(&prompt[..end]) else {
                break;
            };
            kv.append(&block.kv);
        }
        kv
    }

    /// Stores the prompt's complete blocks from `kv`, or marks them as used if they are cached
    /// already.
    pub fn store(&mut self, prompt: &[u8], kv: &KvCache) {
        // Storing the last block first makes it the oldest, so a block is always evicted before
        // those that precede it.
        for index in (0..prompt.len() / BLOCK).rev() {
            let start = index * BLOCK;
            let end = start + BLOCK;
            let key = prompt[..end].to_vec();
            let block = self.blocks.entry(key).or_insert_with(|| Block {
                kv: kv.copy(start..end),
                last_used: 0,
            });
            self.clock += 1;
            block.last_used = self.clock;
        }
        self.evict_excess();
    }

    fn evict_excess(&mut self) {
        if self.blocks.len() <= self.capacity {
            return;
        }
        let excess = self.blocks.len() - self.capacity;
        let mut times: Vec<u64> = self.blocks.values().map(|block| block.last_used).collect();
        let (_, &mut newest_evicted, _) = times.select_nth_unstable(excess - 1);
        self.blocks
            .retain(|_, block| block.last_used > newest_evicted);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matmul::Cpu;
    use crate::model::{Model, Segment};

    fn cache_of(capacity: usize, prompts: &[&[u8]]) -> PrefixCache {
        let mut model = Model::new(Box::<Cpu>::default(), 0).unwrap();
        let mut cache = PrefixCache::new(capacity);
        for tokens in prompts {
            let mut kv = KvCache::default();
            let segment = Segment {
                tokens,
                kv: &mut kv,
            };
            model.forward(&mut [segment]).unwrap();
            cache.store(tokens, &kv);
        }
        cache
    }

    #[test]
    fn a_hit_is_whole_blocks_and_leaves_a_token() {
        let cache = cache_of(8, &[&[1; 40]]);
        assert_eq!(cache.lookup(&[1; 16]).len(), 0);
        assert_eq!(cache.lookup(&[1; 17]).len(), 16);
        assert_eq!(cache.lookup(&[1; 32]).len(), 16);
        assert_eq!(cache.lookup(&[1; 33]).len(), 32);
        assert_eq!(cache.lookup(&[1; 60]).len(), 32);
    }

    #[test]
    fn an_equal_block_after_another_start_is_a_miss() {
        let cache = cache_of(8, &[&[1; 32], &[2; 16]]);
        let prompt = [[2; 16], [1; 16], [1; 16]].concat();
        assert_eq!(cache.lookup(&prompt).len(), 16);
    }

    #[test]
    fn the_least_recently_used_goes_first_and_tail_first() {
        let cache = cache_of(4, &[&[1; 32], &[2; 32], &[1; 32], &[3; 16]]);
        assert_eq!(cache.lookup(&[1; 33]).len(), 32);
        assert_eq!(cache.lookup(&[2; 33]).len(), 16);
        assert_eq!(cache.lookup(&[3; 33]).len(), 16);
    }

    #[test]
    fn no_capacity_keeps_nothing() {
        assert_eq!(cache_of(0, &[&[1; 32]]).len(), 0);
    }
}
