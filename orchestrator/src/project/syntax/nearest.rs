//! "Did you mean" suggestions: finds the names that are closest to one that does not exist.

use std::borrow::Borrow;

/// Edit distance takes quadratic time, so it is computed for only this many candidates. A rough
/// distance, which takes linear time, chooses them.
const SHORTLIST_LENGTH: usize = 32;
/// Edit distance ignores the characters of a name beyond this many.
const MAX_COMPARED_CHARS: usize = 400;

/// A candidate that resembles the wanted name. The order of the fields is the order of ranking.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Suggestion<'a> {
    edit_distance: usize,
    rough_distance: usize,
    name: &'a str,
}

/// Up to `count` candidates that resemble `wanted`, the closest first. Case is ignored.
pub fn nearest<'a>(
    wanted: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    count: usize,
) -> Vec<&'a str> {
    let shortlist = shortlist(wanted, candidates, SHORTLIST_LENGTH.max(count));
    let wanted = normalize(wanted);
    let mut suggestions = Vec::new();
    for (rough_distance, name) in shortlist {
        let candidate = normalize(name);
        let edit_distance = strsim::osa_distance(&wanted, &candidate);
        let is_at_least_half_alike = edit_distance * 2 <= wanted.len().max(candidate.len());
        if is_at_least_half_alike {
            suggestions.push(Suggestion {
                edit_distance,
                rough_distance,
                name,
            });
        }
    }
    suggestions.sort_unstable();
    suggestions.dedup();
    suggestions
        .into_iter()
        .take(count)
        .map(|suggestion| suggestion.name)
        .collect()
}

/// A help text that lists the nearest names, or `fallback` if there are none.
pub fn suggest(nearest_names: &[impl Borrow<str>], fallback: &str) -> String {
    if nearest_names.is_empty() {
        fallback.to_owned()
    } else {
        format!("the nearest are:\n{}", nearest_names.join("\n"))
    }
}

/// A help text for a name that is not among a few valid ones. The text suggests the nearest
/// candidate, if any is near, and then lists them all.
pub fn choices<'a>(wanted: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let candidates: Vec<_> = candidates.into_iter().collect();
    let listing = if candidates.is_empty() {
        "there are none".to_owned()
    } else {
        format!("there are: {}", candidates.join(", "))
    };
    match nearest(wanted, candidates, 1).first() {
        Some(name) => format!("did you mean `{name}`?\n{listing}"),
        None => listing,
    }
}

/// The `length` candidates with the least rough distance, each with that distance, in no order.
fn shortlist<'a>(
    wanted: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    length: usize,
) -> Vec<(usize, &'a str)> {
    let bigrams = Bigrams::of(wanted);
    let mut shortlist: Vec<_> = candidates
        .into_iter()
        .map(|name| (bigrams.rough_distance(name), name))
        .collect();
    if shortlist.len() > length {
        shortlist.select_nth_unstable(length);
        shortlist.truncate(length);
    }
    shortlist
}

fn normalize(name: &str) -> String {
    name.chars()
        .take(MAX_COMPARED_CHARS)
        .flat_map(char::to_lowercase)
        .collect()
}

/// The set of pairs of adjacent bytes in a name.
struct Bigrams {
    /// One flag for each possible pair, at [`Self::index`].
    is_present: Vec<bool>,
    name_length: usize,
}

impl Bigrams {
    fn of(name: &str) -> Self {
        let mut is_present = vec![false; 1 << 16];
        for bigram in name.as_bytes().windows(2) {
            is_present[Self::index(bigram)] = true;
        }
        Self {
            is_present,
            name_length: name.len(),
        }
    }

    fn index(bigram: &[u8]) -> usize {
        const ASCII_LOWERCASE_BIT: u8 = 0x20;
        let first = usize::from(bigram[0] | ASCII_LOWERCASE_BIT);
        let second = usize::from(bigram[1] | ASCII_LOWERCASE_BIT);
        (first << 8) | second
    }

    /// The number of bigrams of `other` that this name lacks, plus the difference in length.
    fn rough_distance(&self, other: &str) -> usize {
        let missing_bigrams = other
            .as_bytes()
            .windows(2)
            .filter(|bigram| !self.is_present[Self::index(bigram)])
            .count();
        missing_bigrams + self.name_length.abs_diff(other.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_name_is_found_among_many_similar_ones() {
        let ids: Vec<_> = (0..5000)
            .map(|n| format!("api/test_{}.py::test_generate[{n}]", n % 7))
            .collect();
        let misspelt = "api/test_2.py::test_generete[1234]";

        let found = nearest(misspelt, ids.iter().map(String::as_str), 3);

        assert_eq!(found[0], "api/test_2.py::test_generate[1234]");
        assert_eq!(found.len(), 3);
    }

    #[test]
    fn unrelated_names_are_not_suggested() {
        assert!(nearest("zzz", ["runner", "root"], 1).is_empty());
    }
}
