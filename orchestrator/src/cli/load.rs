//! `ci-run perf load`: measures an OpenAI-style server.

use clap::value_parser;

use crate::error::{Result, exit};
use crate::host::streams::{eprint_line, print};
use crate::project::syntax::values::Time;
use crate::runners::bench::load::{ASCII_TOKENS, FIRST_TOKEN, Load, parse_base_url};

/// The concurrency is limited because each request in flight takes a thread.
const MAX_CONCURRENCY: i64 = 16_384;
const MAX_TOKENS: i64 = 1 << 24;
/// A prompt needs at least one token id to choose from.
const MIN_VOCABULARY: i64 = FIRST_TOKEN as i64 + 1;

#[derive(clap::Args)]
pub struct Args {
    /// The server, such as http://127.0.0.1:8000
    #[arg(value_parser = parse_base_url)]
    url: String,
    /// Requests in flight at a time
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = value_parser!(u32).range(1..=MAX_CONCURRENCY))]
    concurrency: u32,
    /// Requests to send in total [default: the concurrency]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    prompts: Option<u32>,
    /// Tokens in each prompt
    #[arg(long, value_name = "N", default_value_t = 1024)]
    #[arg(value_parser = value_parser!(u32).range(1..=MAX_TOKENS))]
    isl: u32,
    /// Tokens to generate for each prompt
    #[arg(long, value_name = "N", default_value_t = 1024)]
    #[arg(value_parser = value_parser!(u32).range(1..=MAX_TOKENS))]
    osl: u32,
    /// Both lengths vary by up to this fraction, in either direction
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = parse_fraction)]
    range_ratio: f64,
    /// Prompts are random token ids below this
    #[arg(long, value_name = "N", default_value_t = ASCII_TOKENS)]
    #[arg(value_parser = value_parser!(u32).range(MIN_VOCABULARY..))]
    vocabulary: u32,
    /// The seed for the prompts' random tokens
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
    /// The model to ask for [default: the first in /v1/models]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The time limit for each request
    #[arg(long, value_name = "TIME", default_value = "1h")]
    timeout: Time,
}

pub fn run(args: Args) -> Result<u8> {
    let load = Load {
        url: args.url,
        model: args.model,
        concurrency: args.concurrency,
        request_count: args.prompts,
        prompt_tokens: args.isl,
        output_tokens: args.osl,
        range_ratio: args.range_ratio,
        vocabulary: args.vocabulary,
        seed: args.seed,
        timeout: args.timeout.0,
    };
    let summary = load.send()?;

    print(&summary.to_string())?;
    for (cause, count) in &summary.failures {
        eprint_line(&format!("{count} failed: {cause}"));
    }
    if summary.failures.is_empty() {
        Ok(exit::GREEN)
    } else {
        Ok(exit::RED)
    }
}

fn parse_fraction(text: &str) -> Result<f64, &'static str> {
    match text.parse() {
        Ok(fraction) if (0.0..1.0).contains(&fraction) => Ok(fraction),
        _ => Err("expected a number from 0 to below 1"),
    }
}
