//! A random number generator, implemented here so that no update of a dependency can change the
//! weights.

/// The SplitMix64 generator.
pub struct Rng(u64);

impl Rng {
    /// Returns a generator whose numbers depend on every key, and on the keys' order.
    pub fn keyed(keys: impl IntoIterator<Item = u64>) -> Self {
        let mut rng = Self(0);
        for key in keys {
            rng = Self(rng.next() ^ key);
        }
        rng
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// Returns a uniformly distributed number in `[0, 1)`.
    pub fn unit(&mut self) -> f32 {
        // An `f32` has 24 bits of precision, so the top 24 bits convert exactly.
        (self.next() >> 40) as f32 / (1 << 24) as f32
    }
}
