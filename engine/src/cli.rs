//! The command line.

use std::net::{IpAddr, SocketAddr};

use clap::builder::RangedU64ValueParser;
use clap::{Args, Parser};

use crate::matmul::{Device, sharded};
use crate::replica::{Config, Limits, remote};
use crate::{Result, die, serve};

/// A small inference server with seeded weights
#[derive(Parser)]
#[command(version)]
enum Cli {
    /// Serve the model over HTTP
    Serve(Serve),
    // The server starts its worker processes with these two hidden subcommands.
    #[command(hide = true)]
    Replica,
    #[command(hide = true)]
    Shard,
}

#[derive(Args)]
struct Serve {
    /// Address to listen on. There is no authentication
    #[arg(long, default_value = "127.0.0.1")]
    host: IpAddr,
    /// Port to listen on
    #[arg(long, default_value_t = 8000)]
    port: u16,
    /// Where matrix products run; auto takes CUDA when there is a device
    #[arg(long, value_enum, default_value_t = Device::Auto)]
    device: Device,
    /// Worker processes that split each matrix product
    #[arg(long, default_value_t = 1, value_parser = up_to(16))]
    tp: usize,
    /// Replicas that split each request's prompts
    #[arg(long, default_value_t = 1, value_parser = up_to(16))]
    dp: usize,
    /// Seed of the weights
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Most sequences in one step
    #[arg(long, default_value_t = 32, value_parser = up_to(4096))]
    max_batch: usize,
    /// Most prompt tokens in one step
    #[arg(long, default_value_t = 256, value_parser = up_to(65536))]
    max_prefill_tokens: usize,
    /// Size of each replica's prefix cache, in blocks of 16 tokens; 0 turns it off
    #[arg(long, default_value_t = 512)]
    cache_blocks: usize,
    /// Requests to run before reporting ready
    #[arg(long, default_value_t = 1)]
    warmup: usize,
}

impl Serve {
    fn run(self) -> Result<()> {
        let address = SocketAddr::new(self.host, self.port);
        let config = Config {
            device: self.device,
            tp: self.tp,
            seed: self.seed,
            limits: Limits {
                max_batch: self.max_batch,
                max_prefill_tokens: self.max_prefill_tokens,
            },
            cache_blocks: self.cache_blocks,
        };
        serve::serve(address, config, self.dp, self.warmup)
    }
}

/// Accepts a number from 1 to `max`.
fn up_to(max: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=max)
}

/// Runs the command line.
pub fn main() {
    // A panic on one thread must not leave a server that looks healthy and never answers.
    std::panic::set_hook(Box::new(|panic| die(panic)));
    let result = match Cli::parse() {
        Cli::Serve(serve) => serve.run(),
        Cli::Replica => remote::run_child(),
        Cli::Shard => sharded::run_child(),
    };
    if let Err(error) = result {
        die(error);
    }
}
