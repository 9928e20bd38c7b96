//! A small inference server with seeded weights.
//!
//! Imports point one way: `cli` -> `serve` -> `replica` -> `model` -> `matmul` -> `worker`.

mod api;
mod cli;
mod matmul;
mod model;
mod replica;
mod rng;
mod serve;
mod worker;

use std::io::Write;

pub use api::{Generate, SamplingParams};
pub use cli::main;
pub use matmul::{Cpu, Device};
pub use model::{KvCache, Model, Segment, VOCABULARY};
pub use replica::{Command, Config, Limits, PrefixCache, next_step, sample};
pub use rng::Rng;
pub use serve::Pool;

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// Ends this process from any thread. Its workers follow, because their pipes close.
fn die(error: impl std::fmt::Display) -> ! {
    // One write, since workers share this stream.
    let _ = std::io::stderr().write_all(format!("engine: {error}\n").as_bytes());
    std::process::exit(1)
}

/// Cuts `0..len` into contiguous chunks whose sizes differ by one at most, longer ones first.
fn chunks(len: usize, count: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let edge = move |index: usize| index * (len / count) + index.min(len % count);
    (0..count).map(move |index| edge(index)..edge(index + 1))
}

#[cfg(test)]
mod tests {
    use super::chunks;

    #[test]
    fn surplus_chunks_are_empty() {
        assert_eq!(chunks(2, 4).collect::<Vec<_>>(), [0..1, 1..2, 2..2, 2..2]);
    }

    #[test]
    fn chunks_cover_everything_in_order_and_evenly() {
        for (len, count) in (0..40).flat_map(|len| (1..9).map(move |count| (len, count))) {
            assert!(chunks(len, count).flatten().eq(0..len));
            let sizes: Vec<_> = chunks(len, count).map(|chunk| chunk.len()).collect();
            assert!(
                sizes.is_sorted_by(|a, b| a >= b) && sizes[0] - sizes[count - 1] <= 1,
                "{sizes:?}"
            );
        }
    }
}
