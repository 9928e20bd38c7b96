//! Reduces a failure to what identifies its cause: its message without noise, and its place.

use std::sync::LazyLock;

use regex::Regex;

use crate::results::journal::record::Place;
use crate::runners::test_id::TestId;

/// Equal for failures that probably have one cause, even at different commits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CauseKey {
    pub message: String,
    /// The file, function and text of the failing line, or else the test's function. `None` for a
    /// failure that could have happened anywhere.
    pub place: Option<String>,
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Matches the pieces of a message that differ between two occurrences of one failure.
///
/// Some numbers, such as a signal or an exit status, identify the failure. The first capture group
/// matches those, so that they can be kept.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    let identifying_number = r"(?:signal|status|code|errno|error|returned)[ :=]{1,3}-?[0-9]{1,3}\b";
    let noise = [
        // An address.
        r"0x[0-9a-f]+",
        // A temporary file.
        r"/tmp/[^ ]+",
        // A hash or a UUID.
        r"\b[0-9a-f-]{16,}",
        // Any other number, with its unit if it is a size.
        r"[0-9]+(?:\.[0-9]+)?(?: ?[kmg]i?b\b)?",
    ];
    regex(&format!("(?i)({identifying_number})|{}", noise.join("|")))
});

/// The words with which ci-run says in which rank or phase a test failed.
static PREFIXES: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^(?:rank [0-9]+: )?(?:in set-up: |in teardown: )?"));
static QUOTED: LazyLock<Regex> = LazyLock::new(|| regex(r#"\B'[^']*'\B|"[^"]*""#));
static ASSERTION: LazyLock<Regex> = LazyLock::new(|| regex(r"^(?:AssertionError|assert)"));
/// The messages that read the same in tests that have nothing in common.
static UNSPECIFIC: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^(?:AssertionError(?:: assert|$)|assert)|^timed out|mid-test$|^[^:]*(?:exited with|killed by) [^:]*$",
    )
});
static HTTP_ERROR_STATUS: LazyLock<Regex> =
    LazyLock::new(|| regex(r"(?:^|[^\w.])(4[0-2][0-9]|50[0-9])(?:$|[^\w.]|\.$|\. )"));
static SIGN_OF_HTTP: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"(?i)status|code|http|url|server|client|resp|request|answer|reply|not found|\b20[0-4]\b")
});
static OUTSIDE: LazyLock<Regex> = LazyLock::new(|| {
    let words = [
        r"out ?of ?memory|MemoryError|no space left|disk quota",
        r"connection ?(?:error|refused|reset|aborted)|name resolution|unreachable|certificate",
        r"uncorrectable ECC|no CUDA-capable device|CUDA driver",
    ];
    regex(&format!("(?i){}", words.join("|")))
});

/// Whether the message speaks of the network, of memory or of a device. Such a failure hits
/// whichever line needs the resource next.
pub fn is_about_the_outside(reason: &str) -> bool {
    OUTSIDE.is_match(reason)
}

pub fn cause_key(id: &TestId, reason: &str, place: Option<&Place>) -> CauseKey {
    let first_line = reason.lines().next().unwrap_or_default();
    let message = PREFIXES.replace(first_line, "");
    let is_assertion = ASSERTION.is_match(&message);
    let place = place.filter(|_| is_assertion || !is_about_the_outside(&message));
    let code = place.map_or("", |place| place.at.code.as_str());

    let mut masked = match place {
        // The rest of an assertion's message is the values of one case.
        Some(_) if is_assertion => "assertion".to_owned(),
        Some(_) => without_noise(&QUOTED.replace_all(&message, "#")),
        None => without_noise(&message),
    };
    if SIGN_OF_HTTP.is_match(&message) || SIGN_OF_HTTP.is_match(code) {
        for status in HTTP_ERROR_STATUS.captures_iter(&message) {
            masked += &format!(" {}", &status[1]);
        }
    }
    let place = match place {
        Some(Place { at, .. }) => Some(format!("{} {} {}", at.file, at.function, at.code)),
        None if UNSPECIFIC.is_match(&message) => Some(id.function().to_owned()),
        None => None,
    };
    CauseKey {
        message: masked,
        place,
    }
}

fn without_noise(message: &str) -> String {
    NOISE.replace_all(message, "$1#").into_owned()
}
