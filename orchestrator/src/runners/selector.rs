//! A pytest entry that stands for several tests: paths, `-k`, `-m`, `--ignore` and `--deselect`.

use crate::project::syntax::nearest::choices;

const OPTIONS: [&str; 4] = ["-k", "-m", "--ignore", "--deselect"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    /// Folders, files and node ids. `.` is the suite's root, and so is an empty list.
    pub paths: Vec<String>,
    pub keyword: Option<String>,
    pub marker: Option<String>,
    pub ignore: Vec<String>,
    pub deselect: Vec<String>,
}

impl Selector {
    /// As in pytest, the last `-k` or `-m` wins.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut words = shlex::split(text)
            .ok_or("a quote is not closed, or a `\\` ends the line")?
            .into_iter();
        let mut selector = Self::default();
        while let Some(word) = words.next() {
            if word.is_empty() {
                return Err("a path is empty".into());
            }
            if !word.starts_with('-') {
                selector.paths.push(normalise(&word));
                continue;
            }
            let (option, attached) = split_option(&word)?;
            let value = attached
                .map(str::to_owned)
                .or_else(|| words.next().filter(|next| !next.starts_with('-')));
            let value = value.ok_or_else(|| format!("`{option}` needs a value"))?;
            match option {
                "-k" => selector.keyword = Some(value),
                "-m" => selector.marker = Some(value),
                _ if value.is_empty() => return Err(format!("`{option}` needs a value")),
                "--ignore" => selector.ignore.push(normalise(&value)),
                _ => selector.deselect.push(normalise(&value)),
            }
        }
        Ok(selector)
    }
}

/// The option, and its value if that is in the same word: `-kX`, `-k=X`, `--ignore=X`.
fn split_option(word: &str) -> Result<(&'static str, Option<&str>), String> {
    let split = |option: &'static str| match word.strip_prefix(option)? {
        "" => Some((option, None)),
        rest => Some((
            option,
            Some(
                rest.strip_prefix('=')
                    .or((option.len() == 2).then_some(rest))?,
            ),
        )),
    };
    OPTIONS.into_iter().find_map(split).ok_or_else(|| {
        let name = word.split('=').next().unwrap_or(word);
        format!(
            "an entry cannot take the option `{name}`; {}",
            choices(name, OPTIONS).replace('\n', " ")
        )
    })
}

/// Spells the path before any `::` as pytest's ids do.
fn normalise(word: &str) -> String {
    let (path, inside) = word.split_at(word.find("::").unwrap_or(word.len()));
    let mut steps = Vec::new();
    for step in path.split('/').filter(|step| !matches!(*step, "" | ".")) {
        if step == ".." && steps.last().is_some_and(|last| *last != "..") {
            steps.pop();
        } else {
            steps.push(step);
        }
    }
    let start = if path.starts_with('/') {
        "/"
    } else if steps.is_empty() {
        "."
    } else {
        ""
    };
    format!("{start}{}{inside}", steps.join("/"))
}

/// The path at the start of an entry or a pattern: all that stands before any `::`.
pub fn path_of(text: &str) -> &str {
    text.split_once("::").map_or(text, |(path, _)| path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_are_shell_words() {
        let text = r#"./a/ "b c/../d.py::T::t[x//y]" . -k"x or y" -m 'not z' --ignore=a/x/ --ignore a/y --deselect ./a.py::t"#;
        let words = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
        let expected = Selector {
            paths: words(&["a", "d.py::T::t[x//y]", "."]),
            keyword: Some("x or y".into()),
            marker: Some("not z".into()),
            ignore: words(&["a/x", "a/y"]),
            deselect: words(&["a.py::t"]),
        };
        assert_eq!(Selector::parse(text), Ok(expected));
        for (text, cause) in [
            ("a --ignor=b", "did you mean `--ignore`"),
            ("a --ignore-glob=b", "`--ignore-glob`"),
            ("a -k -m b", "needs a value"),
            ("a --deselect=", "needs a value"),
            ("a -k 'b", "not closed"),
        ] {
            let message = Selector::parse(text).unwrap_err();
            assert!(message.contains(cause), "{message}");
        }
    }
}
