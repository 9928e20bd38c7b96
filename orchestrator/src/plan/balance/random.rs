//! A random number generator with a fixed seed (SplitMix64).
//!
//! A library's generator may change between versions of the library, and plans would change too.

/// Every new generator produces the same sequence.
#[derive(Default)]
pub struct Random {
    state: u64,
}

impl Random {
    /// A number that is at least 0 and less than 1.
    pub fn fraction(&mut self) -> f64 {
        // An `f64` holds 53 bits exactly.
        (self.next_u64() >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// Returns true with the given probability. A probability of zero draws no number.
    pub fn chance(&mut self, probability: f64) -> bool {
        probability > 0.0 && self.fraction() < probability
    }

    /// An integer that is at least 0 and less than `count`.
    pub fn below(&mut self, count: usize) -> usize {
        (self.fraction() * count as f64) as usize
    }

    fn next_u64(&mut self) -> u64 {
        self.state = self.state.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.state ^ (self.state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }
}
