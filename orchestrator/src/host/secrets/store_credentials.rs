//! Decides which environment variables are the store's, and so must not reach tests.
//!
//! `CI_RUN_STORE` and `CI_RUN_STORE_*` always are. AWS's own credentials are the store's only if
//! the store is on S3 and has no others, so that tests can have AWS keys of their own.

use std::sync::atomic::{AtomicBool, Ordering};

pub const LOCATION_VARIABLE: &str = "CI_RUN_STORE";
pub const OWN_PREFIX: &str = "CI_RUN_STORE_";
pub const STANDARD_PREFIX: &str = "AWS_";
pub const INSTANCE_ROLE_VARIABLE: &str = "CI_RUN_STORE_INSTANCE_ROLE";

/// The names of the credentials, after either prefix.
const CREDENTIALS: [&str; 6] = [
    "ACCESS_KEY_ID",
    "SECRET_ACCESS_KEY",
    "SESSION_TOKEN",
    "WEB_IDENTITY_TOKEN_FILE",
    "ROLE_ARN",
    "ROLE_SESSION_NAME",
];
/// The credentials that give access, and do not only name a user or a role.
const SECRET_CREDENTIALS: [&str; 3] = [
    "SECRET_ACCESS_KEY",
    "SESSION_TOKEN",
    "WEB_IDENTITY_TOKEN_FILE",
];
/// A shorter value, such as `test`, may well be in another variable by chance.
const MIN_DISTINCTIVE_LENGTH: usize = 12;

static BUCKET_IS_NAMED: AtomicBool = AtomicBool::new(false);

/// Records that the command line, the environment or the project file names a store on S3.
pub(super) fn note_bucket() {
    BUCKET_IS_NAMED.store(true, Ordering::Relaxed);
}

/// A variable's value without surrounding white space. CI systems set a missing secret to nothing,
/// so an empty variable counts as unset.
pub fn read_variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_owned();
    (!value.is_empty()).then_some(value)
}

pub fn wants_instance_role() -> bool {
    let value = read_variable(INSTANCE_ROLE_VARIABLE);
    matches!(value.as_deref(), Some("true" | "1"))
}

/// The prefix of the variables from which a store on S3 takes its credentials.
pub fn prefix_in_use() -> &'static str {
    let has_own_credentials = CREDENTIALS
        .iter()
        .any(|name| read_variable(&format!("{OWN_PREFIX}{name}")).is_some());
    if has_own_credentials || wants_instance_role() {
        OWN_PREFIX
    } else {
        STANDARD_PREFIX
    }
}

/// The variable with the id of the store's key, if that id is long enough to be masked.
pub(super) fn distinctive_key_id_variable() -> Option<String> {
    let name = format!("{}ACCESS_KEY_ID", prefix_in_use());
    let key_id = read_variable(&name)?;
    (key_id.len() >= MIN_DISTINCTIVE_LENGTH).then_some(name)
}

pub(super) fn belongs_to_store(name: &str) -> bool {
    if name == LOCATION_VARIABLE || name.starts_with(OWN_PREFIX) {
        return true;
    }
    let is_aws_credential = name
        .strip_prefix(STANDARD_PREFIX)
        .is_some_and(|name| CREDENTIALS.contains(&name));
    (is_aws_credential && uses_aws_credentials()) || holds_copy_of_secret(name)
}

fn uses_aws_credentials() -> bool {
    BUCKET_IS_NAMED.load(Ordering::Relaxed) && prefix_in_use() == STANDARD_PREFIX
}

/// A CI job often gets a secret under one name, and copies it to the name that ci-run reads.
fn holds_copy_of_secret(name: &str) -> bool {
    let prefix = if uses_aws_credentials() {
        STANDARD_PREFIX
    } else {
        OWN_PREFIX
    };
    let Some(value) = read_variable(name) else {
        return false;
    };
    SECRET_CREDENTIALS
        .iter()
        .filter_map(|name| read_variable(&format!("{prefix}{name}")))
        .any(|secret| secret.len() >= MIN_DISTINCTIVE_LENGTH && value == secret)
}
