//! `ci-run perf load`: measures an OpenAI-style server.

use clap::value_parser;

use crate::error::{Result, exit};
use crate::host::streams::{print, say};
use crate::project::syntax::values::Time;
use crate::runners::bench::load::{ASCII_TOKENS, FIRST_TOKEN, Load};

/// Each request in flight is a thread.
const MAX_CONCURRENCY: i64 = 16_384;
const MAX_TOKENS: i64 = 1 << 24;

#[derive(clap::Args)]
pub struct Args {
    /// The server, such as http://127.0.0.1:8000
    #[arg(value_parser = base_url)]
    url: String,
    /// Requests in flight at a time
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=MAX_CONCURRENCY))]
    concurrency: u32,
    /// Requests in all [default: the concurrency]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    prompts: Option<u32>,
    /// Tokens in each prompt
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = value_parser!(u32).range(1..=MAX_TOKENS))]
    isl: u32,
    /// Tokens to generate for each
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = value_parser!(u32).range(1..=MAX_TOKENS))]
    osl: u32,
    /// Both lengths vary by up to this share, either way
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = share)]
    range_ratio: f64,
    /// Prompts are random token ids below this
    #[arg(long, value_name = "N", default_value_t = ASCII_TOKENS, value_parser = value_parser!(u32).range(i64::from(FIRST_TOKEN) + 1..))]
    vocabulary: u32,
    /// Chooses the prompts' tokens
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u32,
    /// The model to ask for [default: the first in /v1/models]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The limit for each request
    #[arg(long, value_name = "TIME", default_value = "1h")]
    timeout: Time,
}

pub fn run(args: Args) -> Result<u8> {
    let Args {
        url,
        concurrency,
        prompts,
        isl,
        osl,
        range_ratio,
        vocabulary,
        seed,
        model,
        timeout,
    } = args;
    let api_key = std::env::var("OPENAI_API_KEY")
        .ok()
        .filter(|key| !key.is_empty());
    let (prompts, timeout) = (prompts.unwrap_or(concurrency), timeout.0);
    let load = Load {
        url,
        model,
        api_key,
        concurrency,
        prompts,
        isl,
        osl,
        range_ratio,
        vocabulary,
        seed,
        timeout,
    };
    let summary = load.send()?;
    print(&summary.to_string())?;
    summary
        .failures
        .iter()
        .for_each(|(cause, count)| say(&format!("{count} failed: {cause}")));
    Ok(if summary.failures.is_empty() {
        exit::GREEN
    } else {
        exit::RED
    })
}

/// People also give the address that OpenAI's libraries take, or the whole endpoint.
fn base_url(text: &str) -> Result<String, &'static str> {
    let uri = text
        .parse::<ureq::http::Uri>()
        .ok()
        .filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    uri.ok_or("expected an address such as http://127.0.0.1:8000")?;
    let text = text.trim_end_matches('/');
    Ok(text
        .strip_suffix("/v1/completions")
        .or(text.strip_suffix("/v1"))
        .unwrap_or(text)
        .to_owned())
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|share| (0.0..1.0).contains(share))
        .ok_or("expected a number from 0 to below 1")
}
