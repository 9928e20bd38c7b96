//! Expands placeholders such as `{port}` in commands, paths and environment variables.
//!
//! Other braces, as in JSON and `${HOME}`, are ordinary text.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Matches `{name}` and its escaped form `{{name}}`. The expression also consumes `${`, so that the
/// brace of `${HOME}` cannot start a placeholder.
static BRACES: LazyLock<Regex> = LazyLock::new(|| {
    let name = "[A-Za-z_][A-Za-z0-9_.-]*";
    let shell_variable = r"\$\{";
    let escaped = format!(r"\{{(?<escaped>\{{{name}\}})\}}");
    let placeholder = format!(r"\{{(?<name>{name})\}}");
    Regex::new(&format!("{shell_variable}|{escaped}|{placeholder}")).expect("a valid expression")
});

/// A placeholder of the project file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder<'a> {
    Port,
    Part,
    /// The part's folder for files that tests want to keep.
    Artifacts,
    /// A file with the stage's entries.
    TestList,
    Pid,
    Gpu,
    /// The address on which a server must listen.
    Host,
    Gpus,
    GpusPerNode,
    Nodes,
    MasterAddr,
    MasterPort,
    /// `{servers.NAME.host}`, with the server's name.
    ServerHost(&'a str),
    /// `{servers.NAME.url}`, with the server's name.
    ServerUrl(&'a str),
    /// `{servers.NAME.port}`, with the server's name.
    ServerPort(&'a str),
}

impl<'a> Placeholder<'a> {
    /// Parses the text between the braces.
    pub fn parse(name: &'a str) -> Option<Self> {
        match name {
            "port" => Some(Self::Port),
            "part" => Some(Self::Part),
            "artifacts" => Some(Self::Artifacts),
            "test_list" => Some(Self::TestList),
            "pid" => Some(Self::Pid),
            "gpu" => Some(Self::Gpu),
            "host" => Some(Self::Host),
            "gpus" => Some(Self::Gpus),
            "gpus_per_node" => Some(Self::GpusPerNode),
            "nodes" => Some(Self::Nodes),
            "master_addr" => Some(Self::MasterAddr),
            "master_port" => Some(Self::MasterPort),
            _ => Self::parse_server_property(name),
        }
    }

    fn parse_server_property(name: &'a str) -> Option<Self> {
        let (server, property) = name.strip_prefix("servers.")?.rsplit_once('.')?;
        match property {
            "host" => Some(Self::ServerHost(server)),
            "url" => Some(Self::ServerUrl(server)),
            "port" => Some(Self::ServerPort(server)),
            _ => None,
        }
    }
}

/// Replaces each placeholder for which `lookup` has a value, and leaves the others as they are.
///
/// A value is never expanded again. `{{port}}` gives the literal text `{port}`.
pub fn expand(text: &str, lookup: impl Fn(Placeholder) -> Option<String>) -> String {
    expand_names(text, |name| lookup(Placeholder::parse(name)?))
}

/// Like [`expand`], but for any name in braces, and not only for a [`Placeholder`].
pub fn expand_names(text: &str, lookup: impl Fn(&str) -> Option<String>) -> String {
    BRACES
        .replace_all(text, |braces: &Captures| replacement(braces, &lookup))
        .into_owned()
}

fn replacement(braces: &Captures, lookup: impl Fn(&str) -> Option<String>) -> String {
    if let Some(name) = braces.name("name")
        && let Some(value) = lookup(name.as_str())
    {
        return value;
    }
    match braces.name("escaped") {
        Some(literal) => literal.as_str().to_owned(),
        None => braces[0].to_owned(),
    }
}

/// Every name that is written as `{name}`, whether or not it is a known placeholder.
pub fn names_in_braces(text: &str) -> impl Iterator<Item = &str> {
    BRACES
        .captures_iter(text)
        .filter_map(|braces| braces.name("name"))
        .map(|name| name.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lookup(placeholder: Placeholder) -> Option<String> {
        match placeholder {
            Placeholder::Port => Some("80".into()),
            Placeholder::ServerUrl("a.b") => Some("{port}".into()),
            _ => None,
        }
    }

    #[test]
    fn placeholders_are_expanded_once_and_other_braces_stay() {
        let text = r#"{"p": {port}} ${port} {{port}} {servers.a.b.url} {pid} {}"#;
        assert_eq!(
            expand(text, lookup),
            r#"{"p": 80} ${port} {port} {port} {pid} {}"#
        );
    }
}
