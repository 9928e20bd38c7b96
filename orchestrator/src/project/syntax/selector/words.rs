//! Splits a line into words as a shell does, and remembers which characters were quoted.

use std::str::Chars;

use crate::project::syntax::glob::WILDCARDS;

const NOT_CLOSED: &str = "a quote is not closed, or a `\\` ends the line";

/// One argument of a command line.
#[derive(Debug, Default)]
pub struct Word {
    /// The word without its quotes.
    pub text: String,
    /// The characters that no quote or backslash protects, each with its offset in `text`.
    bare: Vec<(usize, char)>,
    /// The offset of the first `$` or backtick that a shell would substitute.
    first_substitution: Option<usize>,
}

impl Word {
    /// The glob for the path before any `::`, if that path has a wildcard outside quotes.
    pub fn glob(&self) -> Option<String> {
        let mut glob = String::new();
        let mut has_wildcard = false;
        for (offset, character) in self.path().char_indices() {
            if !WILDCARDS.contains(&character) {
                glob.push(character);
            } else if self.bare.binary_search(&(offset, character)).is_ok() {
                glob.push(character);
                has_wildcard = true;
            } else {
                glob.extend(['[', character, ']']);
            }
        }
        has_wildcard.then_some(glob)
    }

    /// Whether a shell would take the word for an operator or a redirection.
    pub fn is_operator(&self) -> bool {
        let is_bare = self.bare.len() == self.text.chars().count();
        let after_descriptor = self.text.trim_start_matches(['1', '2']);
        is_bare && after_descriptor.starts_with(['&', '|', ';', '<', '>'])
    }

    /// Whether a shell would expand a variable, a command or `{a,b}` before any `::`.
    pub fn needs_expansion(&self) -> bool {
        let end = self.path().len();
        let has_bare = |wanted: char| {
            let mut bare = self.bare.iter();
            bare.any(|&(offset, character)| offset < end && character == wanted)
        };
        let has_braces = has_bare('{') && has_bare(',');
        has_braces || self.first_substitution.is_some_and(|offset| offset < end)
    }

    fn path(&self) -> &str {
        self.text.split("::").next().unwrap_or_default()
    }

    fn push_expandable(&mut self, character: char) {
        if matches!(character, '$' | '`') {
            self.first_substitution.get_or_insert(self.text.len());
        }
        self.text.push(character);
    }

    fn read_single_quoted(&mut self, rest: &mut Chars) -> Option<()> {
        loop {
            match rest.next()? {
                '\'' => return Some(()),
                character => self.text.push(character),
            }
        }
    }

    fn read_double_quoted(&mut self, rest: &mut Chars) -> Option<()> {
        loop {
            match rest.next()? {
                '"' => return Some(()),
                '\\' => {
                    let escaped = rest.next()?;
                    if !matches!(escaped, '$' | '`' | '"' | '\\') {
                        self.text.push('\\');
                    }
                    self.text.push(escaped);
                }
                character => self.push_expandable(character),
            }
        }
    }
}

pub fn split(line: &str) -> Result<Vec<Word>, &'static str> {
    let mut words = Vec::new();
    let mut current: Option<Word> = None;
    let mut rest = line.chars();
    while let Some(character) = rest.next() {
        if matches!(character, ' ' | '\t' | '\n') {
            if let Some(word) = current.take() {
                words.push(word);
            }
            continue;
        }
        let word = current.get_or_insert_default();
        match character {
            '\'' => word.read_single_quoted(&mut rest).ok_or(NOT_CLOSED)?,
            '"' => word.read_double_quoted(&mut rest).ok_or(NOT_CLOSED)?,
            '\\' => word.text.push(rest.next().ok_or(NOT_CLOSED)?),
            _ => {
                word.bare.push((word.text.len(), character));
                word.push_expandable(character);
            }
        }
    }
    if let Some(word) = current {
        words.push(word);
    }
    Ok(words)
}
