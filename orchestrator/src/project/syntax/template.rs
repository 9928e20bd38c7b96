//! Placeholders in commands and variables. Other braces, as in JSON and `${HOME}`, are text.

use std::sync::LazyLock;

use regex::{Captures, Regex};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder<'a> {
    Port,
    Part,
    Pid,
    Gpu,
    ServerUrl(&'a str),
    ServerPort(&'a str),
}

impl<'a> Placeholder<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        Some(match name {
            "port" => Self::Port,
            "part" => Self::Part,
            "pid" => Self::Pid,
            "gpu" => Self::Gpu,
            _ => match name.strip_prefix("servers.")?.rsplit_once('.')? {
                (server, "url") => Self::ServerUrl(server),
                (server, "port") => Self::ServerPort(server),
                _ => return None,
            },
        })
    }
}

static BRACES: LazyLock<Regex> = LazyLock::new(|| {
    let name = "[A-Za-z_][A-Za-z0-9_.-]*";
    Regex::new(&format!(
        r"\$\{{|\{{(?<escaped>\{{{name}\}})\}}|\{{(?<name>{name})\}}"
    ))
    .expect("a valid expression")
});

/// Fills in each placeholder that `lookup` knows, once: a value is never expanded again. `{{port}}` gives `{port}`.
pub fn expand(text: &str, lookup: impl Fn(Placeholder) -> Option<String>) -> String {
    expand_names(text, |name| lookup(Placeholder::parse(name)?))
}

/// As [`expand`], for any name.
pub fn expand_names(text: &str, lookup: impl Fn(&str) -> Option<String>) -> String {
    let fill = |found: &Captures| {
        let value = found.name("name").and_then(|name| lookup(name.as_str()));
        value.unwrap_or_else(|| {
            found
                .name("escaped")
                .map_or(&found[0], |inner| inner.as_str())
                .to_owned()
        })
    };
    BRACES.replace_all(text, fill).into_owned()
}

/// The names in braces, whether or not they are placeholders.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    BRACES
        .captures_iter(text)
        .filter_map(|found| Some(found.name("name")?.as_str()))
}
