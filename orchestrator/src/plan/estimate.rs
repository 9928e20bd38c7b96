//! How long each test should take, whether or not it has ever been timed.

use std::collections::HashMap;
use std::ops::Bound;

use crate::project::durations::Durations;
use crate::runners::test_id::TestId;

const SECONDS_IF_NOTHING_IS_KNOWN: f64 = 1.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub seconds: f64,
    pub recorded: bool,
}

/// A test with no record gets the mean of its nearest recorded relatives, whichever tests are selected with it.
pub fn estimate(ids: &[&TestId], durations: &Durations) -> Vec<Estimate> {
    let mut means = HashMap::new();
    let mut estimates = Vec::with_capacity(ids.len());
    for id in ids {
        if let Some(seconds) = durations.seconds(id) {
            estimates.push(Estimate {
                seconds,
                recorded: true,
            });
            continue;
        }
        let nearest_mean = families(id).find_map(|family| {
            *means
                .entry(family)
                .or_insert_with(|| mean_of(family, id, durations))
        });
        estimates.push(Estimate {
            seconds: nearest_mean.unwrap_or(SECONDS_IF_NOTHING_IS_KNOWN),
            recorded: false,
        });
    }
    estimates
}

/// A family's name starts the ids of its members, so only those are read: a stage does not pay for all other stages.
fn mean_of(family: &str, member: &TestId, durations: &Durations) -> Option<f64> {
    let after = durations
        .tests
        .range::<str, _>((Bound::Included(family), Bound::Unbounded));
    let alike = after.take_while(|(id, _)| id.starts_with(family));
    let members = alike.filter(|(id, _)| {
        family.is_empty() || families(&member.sibling(id)).any(|own| own == family)
    });
    let (sum, count) = members.fold((0.0, 0.0), |(sum, count), (_, seconds)| {
        (sum + seconds, count + 1.0)
    });
    (count > 0.0).then(|| sum / count)
}

/// Nearest first: the function, its classes or modules, the file, its folders, and everything.
fn families(id: &TestId) -> impl Iterator<Item = &str> {
    let function_length = id.function().len();
    let scopes = id
        .covering_names()
        .filter(move |name| name.len() <= function_length);
    scopes.chain(id.folders()).chain([""])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runners::test_id::TestId;

    #[test]
    fn the_nearest_relatives_decide() {
        let text = r#"{"d/e/a.py::K::f[1]": 1, "d/e/a.py::K::f[2]": 3, "d/e/a.py::K::g": 8, "d/e/a.py::h": 12,
            "d/e/b.py::t": 16, "d/c.py::t": 20, "bin m::x": 30, "bin n::x": 70}"#;
        let durations = Durations::parse("d.json", text).unwrap();
        for (id, seconds, recorded) in [
            ("d/e/a.py::K::g", 8.0, true),
            (
                "test_unittests.py::test_unittests_v2[d/c.py::t]",
                20.0,
                true,
            ),
            ("d/e/a.py::K::f[a::b/c]", 2.0, false),
            ("d/e/a.py::K::new", 4.0, false),
            ("d/e/a.py::New::f", 6.0, false),
            ("d/e/new.py::t", 8.0, false),
            ("d/new/a.py::t", 10.0, false),
            ("new.py::t", 20.0, false),
            ("bin m::new", 30.0, false),
            ("bin new", 50.0, false),
        ] {
            assert_eq!(
                estimate(&[&TestId::guess(id)], &durations),
                [Estimate { seconds, recorded }],
                "{id}"
            );
        }
    }

    #[test]
    fn with_no_records_a_test_takes_a_second() {
        assert_eq!(
            estimate(&[&TestId::guess("a.py::t")], &Durations::default()),
            [Estimate {
                seconds: 1.0,
                recorded: false
            }]
        );
    }
}
