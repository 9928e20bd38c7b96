//! The secrets that this process knows of, and the functions that hide them.

use std::borrow::Cow;
use std::ffi::OsString;
use std::process::Command;
use std::sync::{Arc, LazyLock, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::forms::texts_to_mask;
use super::mask::{Mask, MaskedStream};
use super::{rules, store_credentials};
use crate::error::{Diagnostic, Error, Result};

/// The start of `{secret:NAME}`, which stands for a secret in a stored argument.
const REFERENCE_START: &str = "{secret:";

#[derive(PartialEq)]
struct Secret {
    /// The environment variable in which the secret was found. One variable may hold several.
    variable: String,
    value: String,
}

#[derive(Default)]
struct KnownSecrets {
    secrets: Vec<Secret>,
    mask: Arc<Mask>,
}

static KNOWN: LazyLock<RwLock<KnownSecrets>> =
    LazyLock::new(|| RwLock::new(KnownSecrets::from_environment()));

impl KnownSecrets {
    fn from_environment() -> Self {
        let mut secrets = Vec::new();
        for (variable, content) in environment() {
            for value in rules::secrets_in(&variable, &content) {
                secrets.push(Secret {
                    variable: variable.clone(),
                    value,
                });
            }
        }
        let mut known = Self::default();
        known.add(secrets);
        known
    }

    /// Adds the secrets that are new, and rebuilds the mask.
    fn add(&mut self, secrets: Vec<Secret>) {
        for secret in secrets {
            if !self.secrets.contains(&secret) {
                self.secrets.push(secret);
            }
        }
        let texts = self
            .secrets
            .iter()
            .flat_map(|secret| texts_to_mask(&secret.value));
        self.mask = Arc::new(Mask::new(texts));
    }

    /// The name by which references refer to a secret: `NAME` for the first secret in a variable,
    /// and `NAME#2` for the second.
    fn reference_name(&self, index: usize) -> String {
        let variable = &self.secrets[index].variable;
        let earlier_count = self.secrets[..index]
            .iter()
            .filter(|earlier| earlier.variable == *variable)
            .count();
        if earlier_count == 0 {
            variable.clone()
        } else {
            format!("{variable}#{}", earlier_count + 1)
        }
    }

    fn name_of_value(&self, value: &str) -> Option<String> {
        let index = self
            .secrets
            .iter()
            .position(|secret| secret.value == value)?;
        Some(self.reference_name(index))
    }

    fn value_of_name(&self, name: &str) -> Option<String> {
        let index = (0..self.secrets.len()).find(|&index| self.reference_name(index) == name)?;
        Some(self.secrets[index].value.clone())
    }
}

/// The names and values of this process's environment variables, without those that are not UTF-8.
fn environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}

fn read_known() -> RwLockReadGuard<'static, KnownSecrets> {
    KNOWN.read().unwrap_or_else(PoisonError::into_inner)
}

fn write_known() -> RwLockWriteGuard<'static, KnownSecrets> {
    KNOWN.write().unwrap_or_else(PoisonError::into_inner)
}

/// Treats the variables with these names as secrets, whatever their names and values look like.
///
/// Their values are taken both from the environment and from `project_variables`.
pub fn declare(names: &[String], project_variables: impl Iterator<Item = (String, String)>) {
    let mut declared = Vec::new();
    for (variable, value) in environment().chain(project_variables) {
        if names.contains(&variable) && !value.trim().is_empty() {
            declared.push(Secret { variable, value });
        }
    }
    write_known().add(declared);
}

/// Records that a store on S3 is named, so that its keys are withheld from tests, and masked.
pub fn declare_store_on_s3() {
    store_credentials::note_bucket();
    // The id of a key is the one credential whose name does not mark it as a secret.
    if let Some(name) = store_credentials::distinctive_key_id_variable() {
        declare(&[name], std::iter::empty());
    }
}

/// Makes this process mask exactly these texts. A worker reads no project file, so it calls this
/// with the [`masked_texts_for_workers`] of its run.
pub fn set_masked_texts(texts: &[String]) {
    write_known().mask = Arc::new(Mask::new(texts.iter().cloned()));
}

/// The texts that a worker must mask in the files that it writes. ci-run's own credentials are left
/// out, because a worker must never receive them.
pub fn masked_texts_for_workers() -> Vec<String> {
    read_known()
        .secrets
        .iter()
        .filter(|secret| !rules::is_ci_run_credential(&secret.variable))
        .flat_map(|secret| texts_to_mask(&secret.value))
        .collect()
}

/// Whether the environment variable with this name holds a secret, or is withheld from tests.
pub fn is_secret_variable(variable: &str) -> bool {
    if rules::is_ci_run_credential(variable) {
        return true;
    }
    let known = read_known();
    known
        .secrets
        .iter()
        .any(|secret| secret.variable == variable)
}

/// Rewrites a regular expression that contains a secret, so that it finds in masked text what it
/// would have found in the original. Returns `None` if it contains no secret.
pub fn masked_pattern(pattern: &str) -> Option<String> {
    let masked = read_known()
        .mask
        .replace(pattern, |_| r"(?:\*\*\*)".to_owned());
    (masked != pattern).then_some(masked)
}

/// Whether any secret is known.
pub fn are_present() -> bool {
    !read_known().secrets.is_empty()
}

/// Replaces each known secret in the text with `***`.
pub fn mask(text: &str) -> Cow<'_, str> {
    read_known().mask.apply(text)
}

pub fn mask_in_place(text: &mut String) {
    if let Cow::Owned(masked) = mask(text) {
        *text = masked;
    }
}

/// A masker for output that arrives in chunks. It masks the secrets that are known now.
pub fn masked_stream() -> MaskedStream {
    MaskedStream::new(read_known().mask.clone())
}

/// The names of the environment variables that hold ci-run's own credentials. No test, server or
/// `setup` command may get them.
fn credential_variables() -> impl Iterator<Item = OsString> {
    std::env::vars_os()
        .map(|(name, _)| name)
        .filter(|name| rules::is_ci_run_credential(&name.to_string_lossy()))
}

/// Removes ci-run's own credentials from the command's environment.
pub fn remove_credentials(command: &mut Command) {
    for name in credential_variables() {
        command.env_remove(name);
    }
}

/// Replaces each secret with `{secret:NAME}`, in an argument that is stored and must work again
/// later.
pub fn to_references(argument: &str) -> String {
    let known = read_known();
    // Only whole, unescaped values can be restored, so the usual mask does not serve here.
    let whole_values = Mask::new(known.secrets.iter().map(|secret| secret.value.clone()));
    whole_values.replace(argument, |value| {
        let name = known.name_of_value(value).unwrap_or_default();
        format!("{REFERENCE_START}{name}}}")
    })
}

/// Undoes [`to_references`], with the secrets of this process.
pub fn from_references(argument: &str) -> Result<String> {
    let mut segments = argument.split(REFERENCE_START);
    let mut restored = segments.next().unwrap_or_default().to_owned();
    for segment in segments {
        let Some((name, rest)) = segment.split_once('}') else {
            // Without a closing brace, this is ordinary text and no reference.
            restored += REFERENCE_START;
            restored += segment;
            continue;
        };
        let Some(value) = read_known().value_of_name(name) else {
            return Err(missing_secret(name));
        };
        restored += &value;
        restored += rest;
    }
    Ok(restored)
}

fn missing_secret(name: &str) -> Error {
    let message =
        format!("that run passed the secret in {name} to its runner, and {name} holds none here");
    Diagnostic::new(message).help(format!("set {name}")).into()
}
