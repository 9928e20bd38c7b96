//! Patterns for paths: a shell's globs, and the `fnmatch` patterns of pytest's `--ignore-glob`.

use glob::{MatchOptions, Pattern};

/// The characters that make a path a glob.
pub const WILDCARDS: [char; 3] = ['*', '?', '['];

const AS_IN_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

/// A shell's glob for files and folders. `**` stands for any number of folders.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathGlob {
    pattern: Pattern,
    /// The glob ends with a slash.
    only_folders: bool,
}

impl PathGlob {
    /// A character in brackets, as in `[*]`, stands for itself.
    pub fn new(text: &str) -> Self {
        let mut components = Vec::new();
        for component in text.trim_end_matches('/').split('/') {
            if component == "**" {
                components.push(component.to_owned());
            } else {
                components.push(well_formed(&component.replace("[^", "[!")));
            }
        }
        Self {
            pattern: compile(&components.join("/")),
            only_folders: text.ends_with('/'),
        }
    }

    pub fn matches_file(&self, path: &str) -> bool {
        !self.only_folders && self.matches_folder(path)
    }

    pub fn matches_folder(&self, path: &str) -> bool {
        self.pattern.matches_with(path, AS_IN_A_SHELL)
    }

    /// The file itself if it matches, or else the innermost folder around it that does.
    pub fn match_around<'f>(&self, file: &'f str) -> Option<&'f str> {
        if self.matches_file(file) {
            return Some(file);
        }
        folders_around(file).find(|folder| self.matches_folder(folder))
    }

    /// Whether the path is a match, lies in one, or is a folder that could hold one. An empty path
    /// is the top folder.
    pub fn may_match_within(&self, path: &str) -> bool {
        if path.is_empty() || self.match_around(path).is_some() || self.matches_folder(path) {
            return true;
        }
        let mut leading_globs = folders_around(self.pattern.as_str());
        let is_file = path.ends_with(".py");
        !is_file && leading_globs.any(|glob| compile(glob).matches_with(path, AS_IN_A_SHELL))
    }

    /// The folder that holds every match, with a final slash. It is empty for the top folder.
    pub fn base_folder(&self) -> &str {
        let text = self.pattern.as_str();
        let first_wildcard = text.find(WILDCARDS).unwrap_or(text.len());
        let end = text[..first_wildcard]
            .rfind('/')
            .map_or(0, |slash| slash + 1);
        &text[..end]
    }

    /// How many levels below [`Self::base_folder`] the matches are. With `**`, that is `None`.
    pub fn depth(&self) -> Option<usize> {
        let below_base = &self.pattern.as_str()[self.base_folder().len()..];
        if below_base.contains("**") {
            return None;
        }
        Some(below_base.split('/').count())
    }
}

/// A pattern of Python's `fnmatch`, whose wildcards also match slashes and leading dots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fnmatch(Pattern);

impl Fnmatch {
    pub fn new(text: &str) -> Self {
        Self(compile(&well_formed(text)))
    }

    pub fn matches(&self, path: &str) -> bool {
        self.0.matches(path)
    }
}

/// The folders on a path, from the innermost outwards.
pub fn folders_around(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(slash, _)| &path[..slash])
}

/// Rewrites what shells and Python accept but the `glob` crate refuses: a run of stars is one star,
/// and a bracket that is never closed is ordinary text.
fn well_formed(text: &str) -> String {
    let mut pattern = String::new();
    let mut rest = text;
    while let Some(character) = rest.chars().next() {
        let mut length = character.len_utf8();
        match character {
            '*' if pattern.ends_with('*') => {}
            '[' => match set_length(rest) {
                Some(set_length) => {
                    length = set_length;
                    pattern.push_str(&rest[..length]);
                }
                None => pattern.push_str("[[]"),
            },
            _ => pattern.push(character),
        }
        rest = &rest[length..];
    }
    pattern
}

/// The length of the set, such as `[!a-z]`, at the start of `text`. Its first member may be `]`.
fn set_length(text: &str) -> Option<usize> {
    let members_start = if text.starts_with("[!") { 2 } else { 1 };
    let mut members = text[members_start..].char_indices().skip(1);
    let (end, _) = members.find(|&(_, character)| character == ']')?;
    Some(members_start + end + 1)
}

/// A pattern that the crate still refuses stands for its own text, as a shell's does.
fn compile(pattern: &str) -> Pattern {
    Pattern::new(pattern)
        .or_else(|_| Pattern::new(&Pattern::escape(pattern)))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_matches_a_file_or_a_folder_around_it_as_in_a_shell() {
        for (glob, file, expected) in [
            ("test_*.py", "test_a.py", Some("test_a.py")),
            ("test_*.py", "sub/test_a.py", None),
            ("*.py", ".hidden.py", None),
            ("k*", "kernels/moe/test_a.py", Some("kernels")),
            ("*/", "test_a.py", None),
            ("*/", "api/test_a.py", Some("api")),
            ("t_[^a]?.py", "t_b1.py", Some("t_b1.py")),
            ("t_[!a-c].py", "t_b.py", None),
            ("a**b.py", "axb.py", Some("axb.py")),
            ("a/**/t.py", "a/t.py", Some("a/t.py")),
            ("a/**/t.py", "a/b/c/t.py", Some("a/b/c/t.py")),
            ("a[*", "a[1.py", Some("a[1.py")),
            ("a[*]*", "ab.py", None),
        ] {
            assert_eq!(PathGlob::new(glob).match_around(file), expected, "{glob}");
        }
    }

    #[test]
    fn the_wildcards_of_fnmatch_cross_folders() {
        for (pattern, path, expected) in [
            ("*on_cpu.py", "tests/a/test_on_cpu.py", true),
            ("a/**/t.py", "a/t.py", false),
            ("a?b", "a/b", true),
            ("[^a]", "b", false),
            ("test_*", "sub/test_a.py", false),
        ] {
            assert_eq!(Fnmatch::new(pattern).matches(path), expected, "{pattern}");
        }
    }
}
