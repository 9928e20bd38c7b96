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

/// Prints the error and exits the process, from any thread. The workers then exit too, because
/// their pipes close.
fn die(error: impl std::fmt::Display) -> ! {
    // The line goes out in a single write, so that it does not interleave with the workers' output
    // on stderr.
    let line = format!("engine: {error}\n");
    let _ = std::io::stderr().write_all(line.as_bytes());
    std::process::exit(1)
}

/// Cuts `0..len` into `count` contiguous chunks whose sizes differ by one at most. The longer
/// chunks come first.
fn chunks(len: usize, count: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let short_size = len / count;
    let long_chunks = len % count;
    let start_of = move |index: usize| index * short_size + index.min(long_chunks);
    (0..count).map(move |index| start_of(index)..start_of(index + 1))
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
        for len in 0..40 {
            for count in 1..9 {
                assert!(chunks(len, count).flatten().eq(0..len));
                let sizes: Vec<_> = chunks(len, count).map(|chunk| chunk.len()).collect();
                assert!(sizes.is_sorted_by(|a, b| a >= b), "{sizes:?}");
                assert!(sizes[0] - sizes[count - 1] <= 1, "{sizes:?}");
            }
        }
    }
}
