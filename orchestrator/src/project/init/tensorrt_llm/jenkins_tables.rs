//! Extracts the stage tables from `jenkins/L0_Test.groovy` with regular expressions. What upstream
//! calls a shard is a split here.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::{Captures, Regex};

/// One stage of the tables, with all its shards.
pub struct Row {
    pub name: String,
    pub context: String,
    pub splits: u32,
    pub gpus: u32,
}

/// Matches a table entry, which is one shard: `"NAME": [platform, context, shard, shards, gpus]`.
static TABLE_ENTRY: LazyLock<Regex> = LazyLock::new(|| {
    let name = string_literal("name");
    let context = string_literal("context");
    let shard_numbers = r"\s*(?<shard>[0-9]+)\s*,\s*(?<shards>[0-9]+)\s*";
    compile(&format!(
        r"{name}:\s*\[[^,\[\]]+,{context},{shard_numbers}{OPTIONAL_GPUS}"
    ))
});

/// Matches a call that generates all shards of a stage:
/// `buildStageConfigs(name, platform, context, shards, gpus)`.
static GENERATOR_CALL: LazyLock<Regex> = LazyLock::new(|| {
    let name = string_literal("name");
    let context = string_literal("context");
    let shards = r"\s*(?<shards>[0-9]+)\s*";
    compile(&format!(
        r"buildStageConfigs\s*\({name},[^,()]+,{context},{shards}{OPTIONAL_GPUS}"
    ))
});

const OPTIONAL_GPUS: &str = r"(?:,\s*(?<gpus>[0-9]+))?";

/// Matches the shard's number in a stage's name, or the placeholder `{split}` for it. The number
/// may be followed by `_of_N`, with which upstream runs the shard in one of every N post-merge
/// builds.
static SHARD_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| compile(r"-(?:\{split\}(?:_of_[0-9]+)?|(?<shard>[0-9]+)(?:_of_[0-9]+)?$)"));

/// Matches a comment or a string. Strings must be matched too, as they may contain `//` and `/*`.
static STRING_OR_COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    let string = r#"""".*?"""|'''.*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"#;
    let comment = r"//[^\n]*|\B/\*.*?\*/";
    compile(&format!("(?s)(?<string>{string})|{comment}"))
});

/// A pattern for a string in either kind of quotes, without a `$` that Groovy would interpolate.
/// The capture group with this name holds its content.
fn string_literal(group: &str) -> String {
    format!(r#"\s*["'](?<{group}>[^"'$\n]+)["']\s*"#)
}

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid expression")
}

pub fn strip_comments(script: &str) -> String {
    STRING_OR_COMMENT
        .replace_all(script, "$string")
        .into_owned()
}

/// The stages of the table entries, and then those of the generator calls. `code` must be free of
/// comments.
pub fn parse_rows(code: &str) -> Vec<Row> {
    let mut shards_by_stem: IndexMap<String, Vec<Shard>> = IndexMap::new();
    for entry in TABLE_ENTRY.captures_iter(code) {
        let stem = without_shard_number(&entry["name"]);
        shards_by_stem
            .entry(stem)
            .or_default()
            .push(Shard::parse(&entry));
    }

    let mut rows = Vec::new();
    for (stem, shards) in shards_by_stem {
        rows.extend(merge_shards(stem, shards));
    }
    for call in GENERATOR_CALL.captures_iter(code) {
        rows.push(row_with_name(without_shard_number(&call["name"]), &call));
    }
    rows
}

/// One entry of a table.
struct Shard {
    /// Has the entry's whole name, including any shard number.
    row: Row,
    /// Whether the name's shard number, if it has one, equals the shard that the entry runs.
    name_matches_shard: bool,
}

impl Shard {
    fn parse(entry: &Captures) -> Self {
        let name = &entry["name"];
        let name_matches_shard = match SHARD_NUMBER.captures(name) {
            Some(in_name) => number(&in_name, "shard") == number(entry, "shard"),
            None => true,
        };
        Self {
            row: row_with_name(name.to_owned(), entry),
            name_matches_shard,
        }
    }
}

/// Merges the entries whose names are `stem` and a shard number.
///
/// `X-1` and `X-2` become the one stage `X` if they are shards 1 and 2 with the same context,
/// number of shards and number of GPUs. Otherwise each distinct combination of those becomes a
/// stage, which keeps the whole name of its first entry.
fn merge_shards(stem: String, shards: Vec<Shard>) -> Vec<Row> {
    let all_names_match = shards.iter().all(|shard| shard.name_matches_shard);
    let mut rows: Vec<Row> = Vec::new();
    for shard in shards {
        if !rows.iter().any(|row| have_same_settings(row, &shard.row)) {
            rows.push(shard.row);
        }
    }
    if all_names_match && rows.len() == 1 {
        rows[0].name = stem;
    }
    rows
}

fn have_same_settings(left: &Row, right: &Row) -> bool {
    left.context == right.context && left.splits == right.splits && left.gpus == right.gpus
}

/// `captures` is a match of [`TABLE_ENTRY`] or of [`GENERATOR_CALL`].
fn row_with_name(name: String, captures: &Captures) -> Row {
    Row {
        name,
        context: captures["context"].to_owned(),
        splits: number(captures, "shards").unwrap_or(1),
        gpus: number(captures, "gpus").unwrap_or(1),
    }
}

fn without_shard_number(name: &str) -> String {
    SHARD_NUMBER.replace(name, "").into_owned()
}

fn number(captures: &Captures, group: &str) -> Option<u32> {
    captures.name(group)?.as_str().parse().ok()
}
