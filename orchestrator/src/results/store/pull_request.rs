//! Tells from a CI system's variables whether this job runs a pull request's code, and which one's.

use serde_json::Value;

use crate::error::Diagnostic;
use crate::project::syntax::store_address::is_plain_name;

const VARIABLE: &str = "CI_RUN_PULL_REQUEST";
/// The value that says that the code is trusted.
pub const NONE: &str = "none";
const MAX_NAME_LENGTH: usize = 100;

/// The variables in which GitLab, Buildkite and Jenkins put a pull request's number.
const NUMBER_VARIABLES: [&str; 4] = [
    "CI_MERGE_REQUEST_IID",
    "CI_EXTERNAL_PULL_REQUEST_IID",
    "BUILDKITE_PULL_REQUEST",
    "CHANGE_ID",
];
const BRANCH_VARIABLES: [&str; 3] = ["GITHUB_REF", "BUILDKITE_BRANCH", "CI_COMMIT_REF_NAME"];

/// Returns an environment variable, unless it is unset or empty.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;
/// Returns the payload of the event that started a GitHub workflow, if it can be read.
type Event<'a> = &'a dyn Fn() -> Option<Value>;

/// Parses a pull request's name as the user gave it in `source`. Returns `None` for trusted code.
pub fn parse(source: &str, text: &str) -> Result<Option<String>, Diagnostic> {
    if text == NONE {
        return Ok(None);
    }
    if !is_plain_name(text, "-_.") || text.len() > MAX_NAME_LENGTH {
        let help = "give its number, a name of letters, digits and `-_.`, or `none`";
        let message = format!("{source}: `{text}` does not name a pull request");
        return Err(Diagnostic::new(message).help(help));
    }
    Ok(Some(text.to_owned()))
}

/// Fails if the job may be a pull request's and does not say which, since it must not pass as trusted.
pub fn detect(variable: Variables, event: Event) -> Result<Option<String>, Diagnostic> {
    if let Some(text) = variable(VARIABLE) {
        return parse(VARIABLE, &text);
    }
    let in_variable = NUMBER_VARIABLES
        .iter()
        .find_map(|name| number(&variable(name)?));
    let in_branch = BRANCH_VARIABLES
        .iter()
        .find_map(|name| number_in_branch(&variable(name)?));
    let found = in_variable
        .or(in_branch)
        .or_else(|| open_merge_request(variable));
    if found.is_some() {
        return Ok(found);
    }
    match variable("GITHUB_EVENT_NAME") {
        Some(event_name) => in_github_event(&event_name, event),
        None => Ok(None),
    }
}

fn number(text: &str) -> Option<String> {
    text.parse::<u64>().ok().map(|number| number.to_string())
}

/// Knows GitHub's references for pull requests and merge queues, and the branches `pull-request/N`
/// to which some projects copy approved pull requests.
fn number_in_branch(reference: &str) -> Option<String> {
    if let Some(rest) = reference.strip_prefix("refs/pull/") {
        return number(rest.split('/').next()?);
    }
    let branch = reference.strip_prefix("refs/heads/").unwrap_or(reference);
    if branch.starts_with("gh-readonly-queue/") {
        let (_base, rest) = branch.rsplit_once("/pr-")?;
        return number(rest.split('-').next()?);
    }
    number(branch.strip_prefix("pull-request/")?)
}

/// GitLab's pipeline for a branch names that branch's merge requests, as in `group/project!33`.
fn open_merge_request(variable: Variables) -> Option<String> {
    if variable("CI_COMMIT_REF_PROTECTED").as_deref() == Some("true") {
        return None;
    }
    let requests = variable("CI_OPEN_MERGE_REQUESTS")?;
    let (_project, first) = requests.split(',').next()?.rsplit_once('!')?;
    number(first)
}

fn in_github_event(name: &str, event: Event) -> Result<Option<String>, Diagnostic> {
    let may_be_of_pull_request = is_pull_request_event(name) || name == "workflow_run";
    if !may_be_of_pull_request {
        return Ok(None);
    }
    let payload = event().unwrap_or_default();
    let issue = &payload["issue"];
    let earlier_run = &payload["workflow_run"];
    let is_plain_issue = issue.is_object() && issue["pull_request"].is_null();
    let follows_trusted_run = earlier_run["event"]
        .as_str()
        .is_some_and(|name| !is_pull_request_event(name));
    if is_plain_issue || follows_trusted_run {
        return Ok(None);
    }

    let numbers = [
        &payload["pull_request"]["number"],
        &issue["number"],
        &earlier_run["pull_requests"][0]["number"],
    ];
    if let Some(number) = numbers.into_iter().find_map(Value::as_u64) {
        return Ok(Some(number.to_string()));
    }
    let queue_branch = payload["merge_group"]["head_ref"]
        .as_str()
        .or(earlier_run["head_branch"].as_str());
    let in_queue = queue_branch.filter(|branch| branch.contains("gh-readonly-queue/"));
    if let Some(number) = in_queue.and_then(number_in_branch) {
        return Ok(Some(number));
    }
    let message = format!("cannot tell which pull request this `{name}` event is about");
    let help = format!("set {VARIABLE} to its number, or to `none` if the code is trusted");
    Err(Diagnostic::new(message).help(help))
}

fn is_pull_request_event(name: &str) -> bool {
    name.starts_with("pull_request") || matches!(name, "issue_comment" | "merge_group")
}

#[cfg(test)]
mod tests {
    use super::detect;

    /// `variables` is `NAME=VALUE` pairs with spaces between them.
    fn detected(variables: &str, event: &str) -> String {
        let variable = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            let (_, value) = pairs.find(|(key, _)| *key == name)?;
            Some(value.to_owned())
        };
        match detect(&variable, &|| serde_json::from_str(event).ok()) {
            Ok(found) => found.unwrap_or("trusted".to_owned()),
            Err(_) => "error".to_owned(),
        }
    }

    #[test]
    fn variables_name_the_pull_request() {
        for (variables, expected) in [
            ("", "trusted"),
            ("CI_RUN_PULL_REQUEST=topic-a CHANGE_ID=2", "topic-a"),
            ("CI_RUN_PULL_REQUEST=none CHANGE_ID=2", "trusted"),
            ("CI_RUN_PULL_REQUEST=../trusted", "error"),
            ("CI_RUN_PULL_REQUEST=..", "error"),
            (
                "GITHUB_EVENT_NAME=push GITHUB_REF=refs/heads/main",
                "trusted",
            ),
            ("GITHUB_REF=refs/pull/7/merge", "7"),
            ("GITHUB_REF=refs/heads/pull-request/7", "7"),
            (
                "GITHUB_REF=refs/heads/gh-readonly-queue/a/pr-1/pr-7-0c",
                "7",
            ),
            ("CI_MERGE_REQUEST_IID=7", "7"),
            ("CI_EXTERNAL_PULL_REQUEST_IID=7", "7"),
            ("CI_OPEN_MERGE_REQUESTS=a/b!7,a/b!8", "7"),
            (
                "CI_OPEN_MERGE_REQUESTS=a/b!7 CI_COMMIT_REF_PROTECTED=true",
                "trusted",
            ),
            ("BUILDKITE_PULL_REQUEST=7", "7"),
            (
                "BUILDKITE_PULL_REQUEST=false BUILDKITE_BRANCH=main",
                "trusted",
            ),
            ("BUILDKITE_BRANCH=gh-readonly-queue/main/pr-7-0c", "7"),
        ] {
            assert_eq!(detected(variables, ""), expected, "{variables}");
        }
    }

    #[test]
    fn githubs_event_names_the_pull_request() {
        let of_fork = r#"{"workflow_run": {"event": "pull_request", "pull_requests": []}}"#;
        let of_branch = of_fork.replace("[]", r#"[{"number": 7}]"#);
        let queued = r#"{"merge_group": {"head_ref": "refs/heads/gh-readonly-queue/m/pr-7-0c"}}"#;
        for (name, event, expected) in [
            (
                "pull_request_target",
                r#"{"pull_request": {"number": 7}}"#,
                "7",
            ),
            ("pull_request_target", "", "error"),
            (
                "issue_comment",
                r#"{"issue": {"number": 7, "pull_request": {}}}"#,
                "7",
            ),
            ("issue_comment", r#"{"issue": {"number": 7}}"#, "trusted"),
            ("issue_comment", "", "error"),
            ("merge_group", queued, "7"),
            (
                "workflow_run",
                r#"{"workflow_run": {"event": "push"}}"#,
                "trusted",
            ),
            ("workflow_run", &of_branch, "7"),
            ("workflow_run", of_fork, "error"),
            ("schedule", "", "trusted"),
        ] {
            let variables = format!("GITHUB_EVENT_NAME={name} GITHUB_REF=refs/heads/main");
            assert_eq!(detected(&variables, event), expected, "{name} {event}");
        }
    }
}
