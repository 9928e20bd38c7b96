//! Whether two names differ by a slip of the hand. Real names can be close too, as B200 and GB200 are.

use crate::project::lists::facts::number;

const SEPARATORS: [char; 4] = ['-', '_', ' ', '.'];
/// One letter is all that tells many shorter words apart: `cpp` and `cpu`, `tp` and `ep`.
const SHORTEST_FOR_ANY_EDIT: usize = 5;
const SHORTEST_FOR_A_SWAP: usize = 3;

/// They differ, but only in case and separators.
pub fn is_respelt(one: &str, other: &str) -> bool {
    let is_numeric = |name: &str| number(name).is_some() || !name.contains(char::is_alphabetic);
    let are_numbers = is_numeric(one) && is_numeric(other);
    one != other && !are_numbers && words(one).concat() == words(other).concat()
}

/// They differ by one letter, or by two neighbours that have changed places.
pub fn is_typo(one: &str, other: &str) -> bool {
    let own = words(one);
    let others = words(other);
    // A letter too many or too few counts in the name as a whole, whatever its separators.
    let joined = own.concat();
    let other_joined = others.concat();
    let has_several_words = own.len().max(others.len()) > 1;
    if has_several_words
        && joined.len() != other_joined.len()
        && is_mistyped_word(&joined, &other_joined)
    {
        return own.iter().chain(&others).all(|word| word.len() > 1);
    }
    let differing: Vec<_> = own
        .iter()
        .zip(&others)
        .filter(|(own, other)| own != other)
        .collect();
    match differing[..] {
        [(word, other_word)] if own.len() == others.len() => is_mistyped_word(word, other_word),
        _ => false,
    }
}

fn is_mistyped_word(one: &str, other: &str) -> bool {
    if !one.chars().chain(other.chars()).all(char::is_alphabetic)
        || strsim::osa_distance(one, other) != 1
    {
        return false;
    }
    let is_swap = strsim::levenshtein(one, other) == 2;
    one.len().max(other.len())
        >= if is_swap {
            SHORTEST_FOR_A_SWAP
        } else {
            SHORTEST_FOR_ANY_EDIT
        }
}

fn words(name: &str) -> Vec<String> {
    name.split(SEPARATORS)
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slip_is_told_from_another_name() {
        for (one, other, respelt, typo) in [
            ("pytorch", "pytorch", false, false),
            ("PyTorch", "pytorch", true, false),
            ("pre-merge", "pre_merge", true, false),
            ("premerge", "pre_merge", true, false),
            ("pytorh", "pytorch", false, true),
            ("Pre-Merg", "pre_merge", false, true),
            ("pr_merge", "pre_merge", false, true),
            ("premerg", "pre_merge", false, true),
            ("pre.merge", "pre_merge", true, false),
            ("stage-a", "stage", false, false),
            ("per_merge", "pre_merge", false, true),
            ("B200-PyTorh", "B200-PyTorch", false, true),
            ("post_merge", "pre_merge", false, false),
            ("GB200", "B200", false, false),
            ("DGX_H100", "DGX_H200", false, false),
            ("stage-a-test", "stage-b-test", false, false),
            ("cpp", "cpu", false, false),
            ("-1", "1", false, false),
            ("1.2.3", "12.3", false, false),
        ] {
            assert_eq!(
                (is_respelt(one, other), is_typo(one, other)),
                (respelt, typo),
                "{one} and {other}"
            );
        }
    }
}
