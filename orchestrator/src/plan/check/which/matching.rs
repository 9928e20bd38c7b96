//! Compares the text that the user searches for with test ids.

use crate::project::syntax::nearest::nearest;
use crate::project::syntax::pattern::Pattern;
use crate::runners::test_id::TestId;

const MAX_SIMILAR_IDS: usize = 3;

/// The ways in which a text can match a test, best first. Only the best kind that occurs counts,
/// so that a search for `a.py::test_1` does not also find `a.py::test_10`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum MatchKind {
    /// The text names the test, or a function, class, file or folder that holds it.
    WholeName,
    /// The text occurs somewhere in the id, with `*` as a wildcard.
    Substring,
}

/// Returns `None` if the text does not match the test at all.
pub fn match_kind(text: &str, id: &TestId) -> Option<MatchKind> {
    if id.is_covered_by(text.trim_end_matches('/')) {
        Some(MatchKind::WholeName)
    } else if Pattern::new(format!("*{text}*")).matches(id) {
        Some(MatchKind::Substring)
    } else {
        None
    }
}

pub fn is_match(text: &str, id: &TestId) -> bool {
    match_kind(text, id).is_some()
}

/// Returns the ids that are most similar to a text, which may be just a function's or file's name.
pub fn similar_ids<'i>(text: &str, ids: &[&'i TestId]) -> Vec<&'i TestId> {
    let text = text.replace('*', "");
    let pieces = ids.iter().map(|id| comparable_piece(&text, id));
    let mut similar_ids = Vec::new();
    for piece in nearest(&text, pieces, MAX_SIMILAR_IDS) {
        if let Some(&id) = ids.iter().find(|id| comparable_piece(&text, id) == piece) {
            similar_ids.push(id);
        }
    }
    similar_ids
}

/// Returns the whole id, its file or its function's name, whichever the text looks like.
fn comparable_piece<'i>(text: &str, id: &'i TestId) -> &'i str {
    if text.contains("::") {
        id.as_str()
    } else if text.contains(['.', '/']) {
        id.file()
    } else {
        id.scopes().last().unwrap_or(id.file())
    }
}
