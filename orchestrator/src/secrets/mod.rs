//! Keeps the caller's secrets out of all that ci-run writes or posts.
//!
//! Text is masked where it enters: the output and the replies of workers, servers and `setup`, and the command lines
//! of processes. The console and what the bot posts are masked again on the way out.

mod mask;
mod rules;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

pub use mask::{Mask, MaskedStream};

use crate::error::{Diagnostic, Result};

#[derive(Default)]
struct Known {
    /// The secret values, by the name of their variable.
    values: BTreeMap<String, String>,
    mask: Arc<Mask>,
}

static KNOWN: LazyLock<RwLock<Known>> = LazyLock::new(|| {
    let mut known = Known::default();
    known.add(variables().filter_map(|(name, value)| Some((name.clone(), rules::secret_in(&name, &value)?))));
    RwLock::new(known)
});

impl Known {
    fn add(&mut self, values: impl Iterator<Item = (String, String)>) {
        self.values.extend(values);
        self.mask = Arc::new(Mask::new(self.values.values().flat_map(|value| rules::pieces(value))));
    }
}

fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

fn known() -> std::sync::RwLockReadGuard<'static, Known> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner)
}

/// Treats these variables as secrets too, whatever their names and values look like.
pub fn declare(names: &[String]) {
    let declared = variables().filter(|(name, value)| names.contains(name) && !value.trim().is_empty());
    KNOWN.write().unwrap_or_else(PoisonError::into_inner).add(declared);
}

/// For a worker, which reads no project file: masks what its run masks.
pub fn adopt(pieces: &[String]) {
    KNOWN.write().unwrap_or_else(PoisonError::into_inner).mask = Arc::new(Mask::new(pieces.iter().cloned()));
}

/// The texts that a worker must mask in files of its own. They hold none of ci-run's own credentials.
pub fn pieces_for_workers() -> Vec<String> {
    let known = known();
    let shared = known.values.iter().filter(|(name, _)| !rules::is_own_credential(name));
    shared.flat_map(|(_, value)| rules::pieces(value)).collect()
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
    std::env::vars_os().map(|(name, _)| name).filter(|name| rules::is_own_credential(&name.to_string_lossy()))
}

const REFERENCE: &str = "{secret:";

/// Puts `{secret:NAME}` in the place of each secret, for a word that is stored and must work again later.
pub fn to_references(word: &str) -> String {
    let known = known();
    let mask = Mask::new(known.values.values().cloned());
    mask.replace(word, |found| {
        let name = known.values.iter().find(|(_, value)| *value == found).map_or("", |(name, _)| name);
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
        let Some(value) = known().values.get(name).cloned() else {
            let message = format!("that run passed the secret in {name} to its runner, and {name} holds none here");
            return Err(Diagnostic::new(message).help(format!("set {name}")).into());
        };
        filled += &value;
        filled += rest;
    }
    Ok(filled)
}
