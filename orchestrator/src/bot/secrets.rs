//! Keeps the bot's secrets out of the environment of the processes that it starts.

use std::ffi::OsString;

/// The environment variable that holds the secret with which GitHub signs webhook deliveries.
pub const WEBHOOK_SECRET_VARIABLE: &str = "CI_RUN_WEBHOOK_SECRET";

const SECRET_VARIABLES: [&str; 3] = ["GITHUB_TOKEN", "GH_TOKEN", WEBHOOK_SECRET_VARIABLE];

/// Variables with these prefixes hold the tokens of an Actions job, the location of the App's key,
/// and the paths of the files through which a process can change the job's later steps.
const WITHHELD_PREFIXES: [&str; 3] = ["GITHUB_", "ACTIONS_", "CI_RUN_APP_"];

/// Returns the environment for a child process. A pull request's code that saw the bot's token or
/// webhook secret could pass its own commit, or forge a maintainer's command.
///
/// Secrets are matched by value, so a copy under another name or inside a URL is withheld too.
pub fn environment_without_secrets() -> Vec<(OsString, OsString)> {
    let secrets: Vec<_> = SECRET_VARIABLES
        .into_iter()
        .filter_map(trimmed_variable)
        .collect();

    let mut environment = Vec::new();
    for (name, value) in std::env::vars_os() {
        let is_withheld = WITHHELD_PREFIXES
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix));
        let holds_secret = secrets
            .iter()
            .any(|secret| value.to_string_lossy().contains(secret));
        if !is_withheld && !holds_secret {
            environment.push((name, value));
        }
    }
    environment
}

/// Returns an environment variable without surrounding white space, or `None` if nothing is left.
pub fn trimmed_variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    let value = value.trim();
    if value.is_empty() {
        return None;
    }
    Some(value.to_owned())
}
