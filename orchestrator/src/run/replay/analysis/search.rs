//! Searches for a minimal set of suspects that makes a test fail.
//!
//! Suspects are numbered from 0, with the likeliest first.

#[derive(Debug, PartialEq)]
pub enum SearchResult {
    /// The test fails after these suspects, and does not fail alone. They are in ascending order.
    Culprits(Vec<usize>),
    FailsAlone,
    /// The test does not fail even after all suspects.
    NeverFails,
    /// The same trial gave two different results.
    Inconsistent,
}

/// `fails_after` runs the test after the given suspects, and returns whether it failed.
///
/// The first `likely_count` of the `count` suspects are tried before the others are. Each culprit
/// then costs a binary search and one more trial.
pub fn search<E>(
    count: usize,
    likely_count: usize,
    mut fails_after: impl FnMut(&[usize]) -> Result<bool, E>,
) -> Result<SearchResult, E> {
    if fails_after(&[])? {
        return Ok(SearchResult::FailsAlone);
    }
    // Together with the culprits found so far, the first `enough` suspects make the test fail, and
    // the first `too_few` do not.
    let mut too_few;
    let mut enough;
    if likely_count > 0 && fails_after(&first_suspects_and(likely_count, &[]))? {
        too_few = 0;
        enough = likely_count;
    } else if likely_count < count && fails_after(&first_suspects_and(count, &[]))? {
        too_few = likely_count;
        enough = count;
    } else {
        return Ok(SearchResult::NeverFails);
    }

    let mut culprits = Vec::new();
    loop {
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            if fails_after(&first_suspects_and(middle, &culprits))? {
                enough = middle;
            } else {
                too_few = middle;
            }
        }
        // The last of the first `enough` suspects makes the difference.
        let culprit = enough - 1;
        culprits.insert(0, culprit);
        if fails_after(&culprits)? {
            break;
        }
        // A further culprit is needed, which must have a lower number than this one.
        if culprit == 0 {
            return Ok(SearchResult::Inconsistent);
        }
        too_few = 0;
        enough = culprit;
    }

    // A trial may have left something behind that makes every later trial fail.
    if fails_after(&[])? {
        return Ok(SearchResult::Inconsistent);
    }
    Ok(SearchResult::Culprits(culprits))
}

fn first_suspects_and(count: usize, culprits: &[usize]) -> Vec<usize> {
    (0..count).chain(culprits.iter().copied()).collect()
}
