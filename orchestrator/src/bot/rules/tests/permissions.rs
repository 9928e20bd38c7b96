//! Tests of webhook signatures, and of which commit a command approves.

use crate::bot::rules::command::ApprovedCommit;
use crate::bot::rules::delivery::has_valid_signature;
use crate::bot::rules::policy::PushTime::{self, BeforeComment, Unproven};
use crate::bot::rules::policy::check_commit_is_approved;
use crate::bot::rules::pull_request::PullRequest;
use crate::bot::rules::request::Request;

const HEAD: &str = "abababababababababababababababababababab";

/// The values are the example in GitHub's documentation.
#[test]
fn a_signature_covers_the_body() {
    let secret = b"It's a Secret to Everybody";
    let header = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";

    assert!(has_valid_signature(secret, b"Hello, World!", header));
    assert!(!has_valid_signature(secret, b"Hello, World?", header));
    assert!(!has_valid_signature(secret, b"Hello, World!", &header[..9]));
}

fn pull_from_branch() -> PullRequest {
    PullRequest {
        commit: HEAD.to_owned(),
        is_open: true,
        ..PullRequest::default()
    }
}

fn is_approved(pull: &PullRequest, named_commit: Option<&str>, push_time: PushTime) -> bool {
    let approved = ApprovedCommit {
        commit: named_commit.map(String::from),
    };
    check_commit_is_approved(&Request::default(), &approved, pull, push_time).is_ok()
}

#[test]
fn a_branch_needs_an_earlier_push_or_a_prefix_of_its_commit() {
    let pull = pull_from_branch();

    assert!(is_approved(&pull, None, BeforeComment));
    assert!(is_approved(&pull, Some("ABABABA"), Unproven));

    assert!(!is_approved(&pull, None, Unproven));
    assert!(!is_approved(&pull, Some("cdcdcdc"), BeforeComment));
    assert!(!is_approved(&pull, Some(""), BeforeComment));
}

#[test]
fn a_fork_needs_the_full_hash() {
    let pull = PullRequest {
        from_fork: true,
        ..pull_from_branch()
    };

    assert!(is_approved(&pull, Some(HEAD), Unproven));

    assert!(!is_approved(&pull, None, BeforeComment));
    assert!(!is_approved(&pull, Some(&HEAD[..12]), BeforeComment));
}
