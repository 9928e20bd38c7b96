//! Projects with no lists: one suite, and one stage that takes all its tests.

use super::text::{needs, python};
use super::{Draft, Seen};

const STAGES: &str = "
stages:
  default:
    parts: 4 # balanced by the times in ci/durations.json, which --store-durations writes
    # gpus: 1 # gives each part a GPU of its own
";

pub fn pytest(seen: &Seen) -> Draft {
    let (python, needs) = (python(seen), needs(seen, "::*"));
    whole(
        "a pytest project",
        format!("  pytest:\n    runner: pytest\n{python}{needs}"),
    )
}

pub fn cargo() -> Draft {
    whole(
        "a Cargo project",
        "  cargo:\n    runner: nextest # needs cargo-nextest\n".into(),
    )
}

fn whole(kind: &'static str, suite: String) -> Draft {
    let next = vec!["ci-run check".into(), "ci-run --store-durations".into()];
    Draft {
        kind,
        text: format!("\nsuites:\n{suite}{STAGES}"),
        next,
    }
}
