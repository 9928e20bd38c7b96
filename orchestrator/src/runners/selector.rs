//! Parses a selector: an entry that stands for several tests, written like pytest's arguments.

use crate::project::syntax::nearest::choices;

const OPTIONS: [&str; 4] = ["-k", "-m", "--ignore", "--deselect"];

/// The paths and options of a selector.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector {
    /// Folders, files and node ids. `.` is the suite's root, and so is an empty list.
    pub paths: Vec<String>,
    /// The expression of `-k`.
    pub keyword: Option<String>,
    /// The expression of `-m`.
    pub marker: Option<String>,
    pub ignore: Vec<String>,
    pub deselect: Vec<String>,
}

impl Selector {
    /// Splits the text as a shell would, and reads the arguments. As in pytest, the last `-k` or
    /// `-m` wins.
    pub fn parse(text: &str) -> Result<Self, String> {
        let args = shlex::split(text).ok_or("a quote is not closed, or a `\\` ends the line")?;
        let mut args = args.into_iter();
        let mut selector = Self::default();
        while let Some(arg) = args.next() {
            if arg.is_empty() {
                return Err("a path is empty".into());
            }
            if !arg.starts_with('-') {
                selector.paths.push(normalise(&arg));
                continue;
            }
            let (option, attached_value) = split_option(&arg)?;
            let value = match attached_value {
                Some(value) => Some(value.to_owned()),
                None => args.next().filter(|next| !next.starts_with('-')),
            };
            let needs_value = || format!("`{option}` needs a value");
            let value = value.ok_or_else(needs_value)?;
            match option {
                "-k" => selector.keyword = Some(value),
                "-m" => selector.marker = Some(value),
                // An empty expression is valid, but an empty path is not.
                _ if value.is_empty() => return Err(needs_value()),
                "--ignore" => selector.ignore.push(normalise(&value)),
                _ => selector.deselect.push(normalise(&value)),
            }
        }
        Ok(selector)
    }
}

/// Returns the option, and its value if that is in the same argument: `-kX`, `-k=X`, `--ignore=X`.
fn split_option(arg: &str) -> Result<(&'static str, Option<&str>), String> {
    for option in OPTIONS {
        let Some(rest) = arg.strip_prefix(option) else {
            continue;
        };
        if rest.is_empty() {
            return Ok((option, None));
        }
        if let Some(value) = rest.strip_prefix('=') {
            return Ok((option, Some(value)));
        }
        let is_short_option = !option.starts_with("--");
        if is_short_option {
            return Ok((option, Some(rest)));
        }
    }
    let name = arg.split('=').next().unwrap_or(arg);
    let hint = choices(name, OPTIONS).replace('\n', " ");
    Err(format!("an entry cannot take the option `{name}`; {hint}"))
}

/// Spells the path before any `::` as pytest's ids do: without `.`, extra slashes or needless `..`.
fn normalise(arg: &str) -> String {
    let (path, inside_file) = arg.split_at(path_of(arg).len());
    let mut components = Vec::new();
    for component in path.split('/') {
        let can_go_up = components.last().is_some_and(|last| *last != "..");
        match component {
            "" | "." => {}
            ".." if can_go_up => {
                components.pop();
            }
            _ => components.push(component),
        }
    }
    let start = if path.starts_with('/') {
        "/"
    } else if components.is_empty() {
        "."
    } else {
        ""
    };
    format!("{start}{}{inside_file}", components.join("/"))
}

/// The path at the start of an entry or a pattern, which is everything before the first `::`.
pub fn path_of(text: &str) -> &str {
    text.split_once("::").map_or(text, |(path, _)| path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_are_split_like_shell_arguments() {
        let text = concat!(
            r#"./a/ "b c/../d.py::T::t[x//y]" . -k"x or y" -m 'not z' "#,
            "--ignore=a/x/ --ignore a/y --deselect ./a.py::t",
        );
        let strings = |texts: &[&str]| texts.iter().map(|text| text.to_string()).collect();
        let expected = Selector {
            paths: strings(&["a", "d.py::T::t[x//y]", "."]),
            keyword: Some("x or y".into()),
            marker: Some("not z".into()),
            ignore: strings(&["a/x", "a/y"]),
            deselect: strings(&["a.py::t"]),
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
