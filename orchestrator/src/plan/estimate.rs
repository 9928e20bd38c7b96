//! Estimates how long each test takes, whether or not it has a recorded time.

use std::collections::HashMap;
use std::ops::Bound;

use crate::project::durations::Durations;
use crate::runners::test_id::TestId;

const SECONDS_IF_NOTHING_IS_KNOWN: f64 = 1.0;

/// The expected running time of a test.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub seconds: f64,
    /// Whether the time comes from a record, as opposed to a guess.
    pub recorded: bool,
}

impl Estimate {
    pub fn recorded(seconds: f64) -> Self {
        Self {
            seconds,
            recorded: true,
        }
    }

    fn guessed(seconds: f64) -> Self {
        Self {
            seconds,
            recorded: false,
        }
    }
}

/// Returns an estimate for each id.
///
/// A test without a record gets the mean of the recorded tests in the narrowest scope around it
/// that has any. The guess does not depend on which other tests are selected.
pub fn estimate_all<'i>(
    ids: impl IntoIterator<Item = &'i TestId>,
    durations: &Durations,
) -> Vec<Estimate> {
    let mut mean_of_scope = HashMap::new();
    let mut estimates = Vec::new();
    for id in ids {
        if let Some(seconds) = durations.seconds(id) {
            estimates.push(Estimate::recorded(seconds));
            continue;
        }
        let nearest_mean = scopes_around(id).find_map(|scope| {
            *mean_of_scope
                .entry(scope)
                .or_insert_with(|| mean_seconds(scope, id, durations))
        });
        let seconds = nearest_mean.unwrap_or(SECONDS_IF_NOTHING_IS_KNOWN);
        estimates.push(Estimate::guessed(seconds));
    }
    estimates
}

/// The mean recorded time of the tests in a scope. `member` is any id in that scope, and decides
/// how the recorded ids are taken apart.
///
/// The ids of a scope's tests start with the scope's name, so only that range of the records is
/// read. Planning one stage then does not get slower with the records of all other stages.
fn mean_seconds(scope: &str, member: &TestId, durations: &Durations) -> Option<f64> {
    let candidates = durations
        .tests
        .range::<str, _>((Bound::Included(scope), Bound::Unbounded))
        .take_while(|(id, _)| id.starts_with(scope));
    let mut sum = 0.0;
    let mut count = 0_usize;
    for (id, seconds) in candidates {
        if scope.is_empty() || scopes_around(&member.sibling(id)).any(|other| other == scope) {
            sum += seconds;
            count += 1;
        }
    }
    if count == 0 {
        return None;
    }
    Some(sum / count as f64)
}

/// The scopes that contain a test, narrowest first: its function, its classes or modules, its file,
/// its folders, and finally the empty name, which stands for all tests.
fn scopes_around(id: &TestId) -> impl Iterator<Item = &str> {
    let function_length = id.function().len();
    id.covering_names()
        .filter(move |name| name.len() <= function_length)
        .chain(id.folders())
        .chain([""])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_narrowest_scope_with_records_decides() {
        let text = r#"{
            "d/e/a.py::K::f[1]": 1,
            "d/e/a.py::K::f[2]": 3,
            "d/e/a.py::K::g": 8,
            "d/e/a.py::h": 12,
            "d/e/b.py::t": 16,
            "d/c.py::t": 20,
            "bin m::x": 30,
            "bin n::x": 70
        }"#;
        let durations = Durations::parse("d.json", text).unwrap();
        for (id, expected) in [
            ("d/e/a.py::K::g", Estimate::recorded(8.0)),
            (
                "test_unittests.py::test_unittests_v2[d/c.py::t]",
                Estimate::recorded(20.0),
            ),
            ("d/e/a.py::K::f[a::b/c]", Estimate::guessed(2.0)),
            ("d/e/a.py::K::new", Estimate::guessed(4.0)),
            ("d/e/a.py::New::f", Estimate::guessed(6.0)),
            ("d/e/new.py::t", Estimate::guessed(8.0)),
            ("d/new/a.py::t", Estimate::guessed(10.0)),
            ("new.py::t", Estimate::guessed(20.0)),
            ("bin m::new", Estimate::guessed(30.0)),
            ("bin new", Estimate::guessed(50.0)),
        ] {
            let estimates = estimate_all([&TestId::guess(id)], &durations);
            assert_eq!(estimates, [expected], "{id}");
        }
    }

    #[test]
    fn with_no_records_a_test_takes_a_second() {
        let estimates = estimate_all([&TestId::guess("a.py::t")], &Durations::default());
        assert_eq!(estimates, [Estimate::guessed(1.0)]);
    }
}
