//! Seeded random numbers for the simulations.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

pub struct Random(TestRng);

impl Random {
    /// Each pair of `seed` and `variant` gives another sequence.
    pub fn new(seed: u8, variant: u8) -> Self {
        let mut key = [seed; 32];
        key[0] = variant;
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &key))
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.next_u32() as usize % bound
    }

    /// Returns true in this percentage of all calls.
    pub fn percent(&mut self, percentage: usize) -> bool {
        self.below(100) < percentage
    }
}
