//! pytest's options: how they are spelt, and what each means in an entry.

use crate::project::syntax::nearest::nearest;

/// What an option does to an entry.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Keyword,
    Marker,
    Ignore,
    IgnoreGlob,
    Deselect,
    Timeout,
    /// The option changes neither which tests are selected nor how they end.
    NoEffect,
    /// Like `NoEffect`, for an option that takes a value.
    NoEffectWithValue,
}

const MEANINGS: [(Meaning, &[&str]); 8] = [
    (Meaning::Keyword, &["-k"]),
    (Meaning::Marker, &["-m"]),
    (Meaning::Ignore, &["--ignore"]),
    (Meaning::IgnoreGlob, &["--ignore-glob"]),
    (Meaning::Deselect, &["--deselect"]),
    (Meaning::Timeout, &["--timeout"]),
    (Meaning::NoEffect, &FLAGS_WITHOUT_EFFECT),
    (Meaning::NoEffectWithValue, &OPTIONS_WITHOUT_EFFECT),
];

/// `-x` is here because it only stops a run that is red already.
const FLAGS_WITHOUT_EFFECT: [&str; 19] = [
    "-v",
    "--verbose",
    "-q",
    "--quiet",
    "-s",
    "-l",
    "--showlocals",
    "--no-showlocals",
    "--no-header",
    "--no-summary",
    "--no-fold-skipped",
    "--force-short-summary",
    "--disable-warnings",
    "--disable-pytest-warnings",
    "--full-trace",
    "--xfail-tb",
    "--continue-on-collection-errors",
    "-x",
    "--exitfirst",
];

const OPTIONS_WITHOUT_EFFECT: [&str; 13] = [
    "-r",
    "--report-chars",
    "--tb",
    "--color",
    "--code-highlight",
    "--capture",
    "--show-capture",
    "--durations",
    "--durations-min",
    "--verbosity",
    "--maxfail",
    "--timeout-method",
    "--timeout_method",
];

/// The options whose job ci-run does itself, with what to write in their place.
const REPLACEMENTS: [(&str, &[&str]); 6] = [
    (
        "remove it, and give the stage `parts`",
        &["-n", "--numprocesses", "--maxprocesses"],
    ),
    (
        "remove it, and give the stage `splits`",
        &["--shard-id", "--num-shards", "--splits", "--group"],
    ),
    (
        "remove it, and set `retries`",
        &["--reruns", "--reruns-delay"],
    ),
    (
        "remove it, and run `ci-run --failed latest`",
        &["--lf", "--last-failed", "--ff", "--failed-first"],
    ),
    (
        "remove it; `ci-run plan --json` lists the tests",
        &["--co", "--collect-only"],
    ),
    (
        "remove it; every run writes a junit.xml",
        &["--junitxml", "--junit-xml"],
    ),
];

/// The short options that take no value, and so can have others behind them, as in `-xvs`.
const LETTERS_WITHOUT_VALUE: &str = "dflqsvx";

/// One option of a command line.
#[derive(Debug, PartialEq)]
pub struct GivenOption<'a> {
    /// The name with its dashes.
    pub name: String,
    /// The value, if it is in the same argument: `-kX`, `-k=X`, `--ignore=X`.
    pub value: Option<&'a str>,
}

/// The options in one argument. That is none for a path, and several for `-xvs`.
pub fn options_in(argument: &str) -> Vec<GivenOption<'_>> {
    if argument.starts_with("--") {
        let (name, value) = match argument.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (argument, None),
        };
        let name = name.to_owned();
        return vec![GivenOption { name, value }];
    }
    let letters = argument.strip_prefix('-').unwrap_or_default();
    let mut options = Vec::new();
    for (offset, letter) in letters.char_indices() {
        let name = format!("-{letter}");
        let rest = &letters[offset + letter.len_utf8()..];
        if LETTERS_WITHOUT_VALUE.contains(letter) || rest.is_empty() {
            options.push(GivenOption { name, value: None });
            continue;
        }
        let value = Some(rest.strip_prefix('=').unwrap_or(rest));
        options.push(GivenOption { name, value });
        break;
    }
    options
}

/// Fails, with what to write instead, for an option that an entry cannot obey.
pub fn meaning_of(name: &str) -> Result<Meaning, String> {
    match MEANINGS.iter().find(|(_, names)| names.contains(&name)) {
        Some(&(meaning, _)) => Ok(meaning),
        None => Err(format!(
            "an entry cannot take the option `{name}`: {}",
            advice_for(name)
        )),
    }
}

fn advice_for(name: &str) -> String {
    if let Some((advice, _)) = REPLACEMENTS.iter().find(|(_, names)| names.contains(&name)) {
        return (*advice).to_owned();
    }
    let advice = "move it to the `args` of the stage or the suite";
    let known_names = MEANINGS.iter().flat_map(|(_, names)| names.iter().copied());
    match nearest(name, known_names, 1).first() {
        Some(known) if name.len() > 3 && strsim::osa_distance(name, known) <= 2 => {
            format!("did you mean `{known}`? Otherwise {advice}")
        }
        _ => advice.to_owned(),
    }
}
