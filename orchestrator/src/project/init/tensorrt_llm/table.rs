//! The stage tables of `jenkins/L0_Test.groovy`, read as text.

use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::{Captures, Regex};

/// All shards of one stage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub name: String,
    pub context: String,
    pub splits: u32,
    pub gpus: u32,
}

/// Stands where the pattern says `TEXT`: a string in either kind of quotes, with no `$` to interpolate.
const TEXT: &str = r#"\s*["']([^"'$\n]+)["']\s*"#;

fn expression(pattern: &str) -> Regex {
    Regex::new(&pattern.replace("TEXT", TEXT)).expect("a valid expression")
}

/// `"NAME": [platform, context, shard, shards, gpus]`
static WRITTEN: LazyLock<Regex> = LazyLock::new(|| {
    expression(r"TEXT:\s*\[[^,\[\]]+,TEXT,\s*([0-9]+)\s*,\s*([0-9]+)\s*(?:,\s*([0-9]+))?")
});
/// `buildStageConfigs(prefix, platform, context, shards, gpus)`
static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
    expression(r"buildStageConfigs\s*\(TEXT,[^,()]+,TEXT,\s*([0-9]+)\s*(?:,\s*([0-9]+))?")
});
/// A shard's number in a name. With `_of_N` upstream runs the shard on one post-merge build in N.
static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| expression(r"-(?:\{split\}(?:_of_[0-9]+)?|([0-9]+)(?:_of_[0-9]+)?$)"));

/// The script without its comments. Strings are passed over whole, as they hold `//` and `/*`.
pub fn code(script: &str) -> String {
    static PIECE: LazyLock<Regex> = LazyLock::new(|| {
        expression(
            r#"(?s)(""".*?"""|'''.*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|//[^\n]*|\B/\*.*?\*/"#,
        )
    });
    PIECE.replace_all(script, "$1").into_owned()
}

pub fn rows(code: &str) -> Vec<Row> {
    let number = |found: &Captures, index| {
        found
            .get(index)
            .and_then(|digits| digits.as_str().parse().ok())
    };
    let mut families = IndexMap::<String, Vec<(Row, bool)>>::new();
    for found in WRITTEN.captures_iter(code) {
        let (splits, gpus) = (
            number(&found, 4).unwrap_or(1),
            number(&found, 5).unwrap_or(1),
        );
        let row = Row {
            name: found[1].into(),
            context: found[2].into(),
            splits,
            gpus,
        };
        let numbered = NUMBER
            .captures(&row.name)
            .is_none_or(|own| number(&own, 1) == number(&found, 3));
        families
            .entry(NUMBER.replace(&row.name, "").into())
            .or_default()
            .push((row, numbered));
    }
    let mut rows: Vec<_> = families
        .into_iter()
        .flat_map(|(stem, shards)| joined(stem, shards))
        .collect();
    rows.extend(GENERATED.captures_iter(code).map(|found| Row {
        name: NUMBER.replace(&found[1], "").into(),
        context: found[2].into(),
        splits: number(&found, 3).unwrap_or(1),
        gpus: number(&found, 4).unwrap_or(1),
    }));
    rows
}

/// `X-1` and `X-2` are the stage `X` where they are shards 1 and 2 of one list. Otherwise each list keeps a whole name.
fn joined(stem: String, shards: Vec<(Row, bool)>) -> Vec<Row> {
    let numbered = shards.iter().all(|(_, numbered)| *numbered);
    let mut distinct = IndexMap::new();
    for (row, _) in shards {
        distinct
            .entry((row.context.clone(), row.splits, row.gpus))
            .or_insert(row);
    }
    let regular = numbered && distinct.len() == 1;
    distinct
        .into_values()
        .map(|row| {
            if regular {
                Row {
                    name: stem.clone(),
                    ..row
                }
            } else {
                row
            }
        })
        .collect()
}
