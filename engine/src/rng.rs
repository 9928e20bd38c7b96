//! SplitMix64. Written out so that no dependency update can change the weights.

pub struct Rng(u64);

impl Rng {
    /// A stream that depends on every key and on their order.
    pub fn keyed(keys: impl IntoIterator<Item = u64>) -> Self {
        keys.into_iter()
            .fold(Self(0), |mut rng, key| Self(rng.next() ^ key))
    }

    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    /// Uniform in `[0, 1)`.
    pub fn unit(&mut self) -> f32 {
        (self.next() >> 40) as f32 / (1 << 24) as f32
    }
}
