//! Keeps the caller's secrets out of all that ci-run writes or posts.
//!
//! Text is masked where it enters: the output and the replies of workers, servers and `setup`, and the command lines
//! of processes. The console and what the bot posts are masked again on the way out.

mod mask;
mod rules;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ffi::OsString;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use crate::error::{Diagnostic, Result};

pub use mask::{Mask, MaskedStream};

#[derive(Default)]
struct Known {
    /// The secret values, each with the name of its variable. One variable may hold several.
    values: Vec<(String, String)>,
    mask: Arc<Mask>,
}

static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(|| {
    let mut known = Known::default();
    let with_name = |(name, value): (String, String)| {
        std::iter::repeat(name.clone()).zip(rules::secrets_in(&name, &value))
    };
    known.add(variables().flat_map(with_name));
    RwLock::new(known)
});

impl Known {
    fn add(&mut self, values: impl Iterator<Item = (String, String)>) {
        for value in values {
            if !self.values.contains(&value) {
                self.values.push(value);
            }
        }
        self.mask = Arc::new(Mask::new(
            self.values
                .iter()
                .flat_map(|(_, value)| rules::pieces(value)),
        ));
    }

    /// Each value with a name of its own: `NAME` for a variable's first, and `NAME#2` for its second.
    fn references(&self) -> impl Iterator<Item = (String, &String)> {
        self.values
            .iter()
            .enumerate()
            .map(|(place, (name, value))| {
                match self.values[..place]
                    .iter()
                    .filter(|(earlier, _)| earlier == name)
                    .count()
                {
                    0 => (name.clone(), value),
                    count => (format!("{name}#{}", count + 1), value),
                }
            })
    }
}

fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

fn known() -> std::sync::RwLockReadGuard<'static, Known> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner)
}

/// Treats these variables as secrets too, whatever they look like: the caller's, and those in `from_project`.
pub fn declare(names: &[String], from_project: impl Iterator<Item = (String, String)>) {
    let declared = variables().chain(from_project);
    let declared =
        declared.filter(|(name, value)| names.contains(name) && !value.trim().is_empty());
    KNOWN
        .write()
        .unwrap_or_else(PoisonError::into_inner)
        .add(declared);
}

/// For a worker, which reads no project file: masks what its run masks.
pub fn adopt(pieces: &[String]) {
    KNOWN.write().unwrap_or_else(PoisonError::into_inner).mask =
        Arc::new(Mask::new(pieces.iter().cloned()));
}

/// The texts that a worker must mask in files of its own. They hold none of ci-run's own credentials.
pub fn pieces_for_workers() -> Vec<String> {
    let known = known();
    let shared = known
        .values
        .iter()
        .filter(|(name, _)| !rules::is_own_credential(name));
    shared.flat_map(|(_, value)| rules::pieces(value)).collect()
}

/// Whether this variable holds a secret.
pub fn is_in(variable: &str) -> bool {
    known().values.iter().any(|(name, _)| name == variable)
}

/// A regular expression that finds in masked text what `pattern` finds in plain text, if the two must differ.
pub fn masked_pattern(pattern: &str) -> Option<String> {
    let masked = known().mask.replace(pattern, |_| r"(?:\*\*\*)".to_owned());
    (masked != pattern).then_some(masked)
}

pub fn are_present() -> bool {
    !known().values.is_empty()
}

pub fn mask(text: &str) -> Cow<'_, str> {
    known().mask.text(text)
}

pub fn mask_in_place(text: &mut String) {
    if let Cow::Owned(masked) = mask(text) {
        *text = masked;
    }
}

pub fn stream() -> MaskedStream {
    MaskedStream::new(known().mask.clone())
}

/// The variables that hold ci-run's own credentials, which no test, server or `setup` command gets.
pub fn own_credentials() -> impl Iterator<Item = OsString> {
    std::env::vars_os()
        .map(|(name, _)| name)
        .filter(|name| rules::is_own_credential(&name.to_string_lossy()))
}

const REFERENCE: &str = "{secret:";

/// Puts `{secret:NAME}` in the place of each secret, for a word that is stored and must work again later.
pub fn to_references(word: &str) -> String {
    let known = known();
    let mask = Mask::new(known.values.iter().map(|(_, value)| value.clone()));
    mask.replace(word, |found| {
        let name = known
            .references()
            .find(|(_, value)| *value == found)
            .map(|(name, _)| name)
            .unwrap_or_default();
        format!("{REFERENCE}{name}}}")
    })
}

/// Undoes [`to_references`] with the variables of this process.
pub fn from_references(word: &str) -> Result<String> {
    let mut pieces = word.split(REFERENCE);
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let Some((name, rest)) = piece.split_once('}') else {
            filled += &format!("{REFERENCE}{piece}");
            continue;
        };
        let Some(value) = known()
            .references()
            .find(|(known, _)| known == name)
            .map(|(_, value)| value.clone())
        else {
            let message = format!(
                "that run passed the secret in {name} to its runner, and {name} holds none here"
            );
            return Err(Diagnostic::new(message).help(format!("set {name}")).into());
        };
        filled += &value;
        filled += rest;
    }
    Ok(filled)
}
