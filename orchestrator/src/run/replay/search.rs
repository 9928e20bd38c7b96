//! Finds a smallest set of suspects that makes a test fail.

/// Suspects are numbered from 0, the likeliest first.
#[derive(Debug, PartialEq)]
pub enum Finding {
    /// In ascending order. The test fails with them, and does not with none.
    Culprits(Vec<usize>),
    FailsAlone,
    NeverFails,
    /// The same trial gave two answers.
    Unsteady,
}

/// The first `near` of `count` suspects are tried before the others are. `fails` runs the test after those given.
/// Each culprit costs a binary search and one more trial.
pub fn search<E>(
    count: usize,
    near: usize,
    mut fails: impl FnMut(&[usize]) -> Result<bool, E>,
) -> Result<Finding, E> {
    let mut trial = |first: usize, found: &[usize]| {
        fails(&(0..first).chain(found.iter().copied()).collect::<Vec<_>>())
    };
    if trial(0, &[])? {
        return Ok(Finding::FailsAlone);
    }
    // The test fails with the first `enough` suspects and those found, but not with the first `too_few` and those.
    let (mut too_few, mut enough) = match near {
        _ if near > 0 && trial(near, &[])? => (0, near),
        _ if near < count && trial(count, &[])? => (near, count),
        _ => return Ok(Finding::NeverFails),
    };
    let mut found = Vec::new();
    loop {
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            *(if trial(middle, &found)? {
                &mut enough
            } else {
                &mut too_few
            }) = middle;
        }
        (too_few, enough) = (0, enough - 1);
        found.insert(0, enough);
        if trial(0, &found)? {
            // A trial may have left something behind that makes every later one fail.
            return Ok(if trial(0, &[])? {
                Finding::Unsteady
            } else {
                Finding::Culprits(found)
            });
        }
        if enough == 0 {
            return Ok(Finding::Unsteady);
        }
    }
}
