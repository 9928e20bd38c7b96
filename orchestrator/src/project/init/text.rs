//! The YAML that all layouts write alike. By hand, because a serialiser has no place for comments.

use super::Seen;
use crate::project::config::stage::{StageConfig, When};

pub struct Proposal {
    pub name: String,
    pub config: StageConfig,
    /// Ends its line as a comment.
    pub note: Option<String>,
}

/// One line for each stage, with the keys that differ from their defaults.
pub fn stages(proposals: &[Proposal]) -> String {
    let line = |Proposal { name, config, note }: &Proposal| {
        let note = note
            .as_ref()
            .map(|note| format!(" # {note}"))
            .unwrap_or_default();
        format!("  {}: {}{note}\n", scalar(name), stage(config))
    };
    proposals.iter().map(line).collect()
}

fn stage(config: &StageConfig) -> String {
    let facts = config
        .facts
        .iter()
        .map(|(name, value)| (&**name, value.as_deref().map_or("null".into(), scalar)));
    let suite_args = config
        .suite_args
        .iter()
        .map(|(suite, args)| (&**suite, list(args)));
    let keys = [
        ("context", config.context.as_deref().map(scalar)),
        ("gpu", config.gpu.as_deref().map(scalar)),
        (
            "device",
            config
                .device
                .as_ref()
                .map(|device| scalar(&device.to_string())),
        ),
        (
            "gpus",
            config
                .gpus
                .filter(|gpus| *gpus != u32::from(config.gpu.is_some()))
                .map(|gpus| gpus.to_string()),
        ),
        (
            "when",
            (config.when == When::PostMerge).then(|| "post_merge".into()),
        ),
        ("backend", config.backend.as_deref().map(scalar)),
        (
            "splits",
            (config.splits > 1).then(|| config.splits.to_string()),
        ),
        ("on_demand", config.on_demand.then(|| "true".into())),
        (
            "args",
            (!config.args.is_empty()).then(|| list(&config.args)),
        ),
        (
            "suite_args",
            (!config.suite_args.is_empty()).then(|| map(suite_args)),
        ),
        ("facts", (!config.facts.is_empty()).then(|| map(facts))),
    ];
    map(keys
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?))))
}

/// The suite's `python` key, unless the default will do.
pub fn python(seen: &Seen) -> String {
    if seen.python == "python3" {
        String::new()
    } else {
        format!("    python: {}\n", scalar(&seen.python))
    }
}

/// `tail` turns a file's path into a pattern for its test ids.
pub fn needs(seen: &Seen, tail: &str) -> String {
    if seen.own_mask.is_empty() {
        return String::new();
    }
    let pattern =
        |path: &String| format!("{path}{}", if path.ends_with(".py") { tail } else { "*" });
    let files: String = seen
        .own_mask
        .iter()
        .map(|path| format!("      - {}\n", scalar(&pattern(path))))
        .collect();
    format!(
        "
needs:
  # These set a device mask of their own, so they could take a GPU that another part holds. They run alone.
  - exclusive: true
    tests:
{files}"
    )
}

/// A stage's name, made of any text, that no earlier stage or split has.
pub fn free_name(wish: &str, taken: &[Proposal]) -> String {
    let allowed = |c: char| {
        if c.is_ascii_alphanumeric() || "-_.+[]".contains(c) {
            c
        } else {
            '_'
        }
    };
    let mut name: String = wish
        .trim_start_matches(['.', '-'])
        .chars()
        .map(allowed)
        .collect();
    let is_split_of = |name: &str, base: &str| {
        name.rsplit_once('-')
            .is_some_and(|(stem, split)| stem == base && split.parse::<u32>().is_ok())
    };
    let clashes = |name: &str, other: &str| {
        name == other || is_split_of(name, other) || is_split_of(other, name)
    };
    while name.is_empty() || taken.iter().any(|other| clashes(&name, &other.name)) {
        name.push('_');
    }
    name
}

/// `--stage NAME`, for a shell.
pub fn stage_flag(proposal: &Proposal) -> String {
    format!(
        "--stage {}",
        shlex::try_quote(&proposal.name).unwrap_or_default()
    )
}

pub fn list(items: &[impl AsRef<str>]) -> String {
    format!(
        "[{}]",
        Vec::from_iter(items.iter().map(|item| scalar(item.as_ref()))).join(", ")
    )
}

fn map<'k>(pairs: impl Iterator<Item = (&'k str, String)>) -> String {
    format!(
        "{{{}}}",
        Vec::from_iter(pairs.map(|(key, value)| format!("{}: {value}", scalar(key)))).join(", ")
    )
}

/// A JSON string is also YAML.
fn scalar(text: &str) -> String {
    let plain = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./=+".contains(c));
    let special = ["", "-", "=", "null"].contains(&&*text.to_lowercase());
    if plain && !special {
        text.to_owned()
    } else {
        serde_json::Value::from(text).to_string()
    }
}
