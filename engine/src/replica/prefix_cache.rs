//! Keeps the keys and values of past prompts in blocks, and drops the least recently used.

use std::collections::HashMap;

use crate::model::KvCache;

const BLOCK: usize = 16;

pub struct PrefixCache {
    /// By all the tokens up to the block's end, since keys and values depend on every one.
    blocks: HashMap<Vec<u8>, Block>,
    capacity: usize,
    clock: u64,
}

struct Block {
    kv: KvCache,
    used: u64,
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

    /// The longest cached prefix that leaves the model a token to read, for it has to produce logits.
    pub fn lookup(&self, prompt: &[u8]) -> KvCache {
        let mut kv = KvCache::default();
        let ends = (BLOCK..prompt.len()).step_by(BLOCK);
        ends.map_while(|end| self.blocks.get(&prompt[..end]))
            .for_each(|block| kv.append(&block.kv));
        kv
    }

    pub fn store(&mut self, prompt: &[u8], kv: &KvCache) {
        // Last block first: a block is then always dropped before those that lead to it.
        for end in (1..=prompt.len() / BLOCK).rev().map(|count| count * BLOCK) {
            self.clock += 1;
            let new = || Block {
                kv: kv.copy(end - BLOCK..end),
                used: 0,
            };
            self.blocks
                .entry(prompt[..end].to_vec())
                .or_insert_with(new)
                .used = self.clock;
        }
        if self.blocks.len() > self.capacity {
            let mut times: Vec<u64> = self.blocks.values().map(|block| block.used).collect();
            let cutoff = *times
                .select_nth_unstable(self.blocks.len() - self.capacity - 1)
                .1;
            self.blocks.retain(|_, block| block.used > cutoff);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matmul::Cpu;
    use crate::model::{Model, Segment};

    fn cache_of(capacity: usize, prompts: &[&[u8]]) -> PrefixCache {
        let (mut model, mut cache) = (
            Model::new(Box::<Cpu>::default(), 0).unwrap(),
            PrefixCache::new(capacity),
        );
        for tokens in prompts {
            let mut kv = KvCache::default();
            model
                .forward(&mut [Segment {
                    tokens,
                    kv: &mut kv,
                }])
                .unwrap();
            cache.store(tokens, &kv);
        }
        cache
    }

    #[test]
    fn a_hit_is_whole_blocks_and_leaves_a_token() {
        let cache = cache_of(8, &[&[1; 40]]);
        assert_eq!(
            [16, 17, 32, 33, 60].map(|len| cache.lookup(&vec![1; len]).len()),
            [0, 16, 16, 32, 32]
        );
    }

    #[test]
    fn an_equal_block_after_another_start_is_a_miss() {
        let cache = cache_of(8, &[&[1; 32], &[2; 16]]);
        assert_eq!(
            cache.lookup(&[[2; 16], [1; 16], [1; 16]].concat()).len(),
            16
        );
    }

    #[test]
    fn the_least_recently_used_goes_first_and_tail_first() {
        let cache = cache_of(4, &[&[1; 32], &[2; 32], &[1; 32], &[3; 16]]);
        assert_eq!(
            [1, 2, 3].map(|token| cache.lookup(&[token; 33]).len()),
            [32, 16, 16]
        );
    }

    #[test]
    fn no_capacity_keeps_nothing() {
        assert_eq!(cache_of(0, &[&[1; 32]]).len(), 0);
    }
}
