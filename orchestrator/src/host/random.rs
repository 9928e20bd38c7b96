//! Random values from the operating system, for names that must be unique or hard to guess.

use ring::rand::{SystemRandom, generate};

pub fn number() -> u64 {
    let bytes = generate(&SystemRandom::new()).expect("Linux has a source of random numbers");
    u64::from_ne_bytes(bytes.expose())
}

/// Sixteen hexadecimal digits.
pub fn token() -> String {
    format!("{:016x}", number())
}
