//! Decides whether one name is a misspelling of another.
//!
//! The rules are strict, because distinct names can be close too, as B200 and GB200 are.

use super::values::parse_finite_number;

const SEPARATORS: [char; 4] = ['-', '_', ' ', '.'];
/// In shorter words, one wrong letter often makes another real word: `cpp` and `cpu`, `tp` and
/// `ep`.
const MIN_LENGTH_FOR_WRONG_LETTER: usize = 5;
const MIN_LENGTH_FOR_SWAPPED_LETTERS: usize = 3;

/// Whether the names differ, but only in case and separators. In numbers, such as `-1` and `1`,
/// those characters matter, so two numbers never count.
pub fn differs_only_in_case_or_separators(left: &str, right: &str) -> bool {
    if left == right || (is_numeric(left) && is_numeric(right)) {
        return false;
    }
    lowercase_words(left).concat() == lowercase_words(right).concat()
}

/// Whether the names differ by one letter, or by two adjacent letters that are swapped.
pub fn is_typo(left: &str, right: &str) -> bool {
    let left_words = lowercase_words(left);
    let right_words = lowercase_words(right);
    if has_extra_letter_when_joined(&left_words, &right_words) {
        // A word of one letter is deliberate: `stage-a` is not a typo of `stage`.
        let mut all_words = left_words.iter().chain(&right_words);
        return all_words.all(|word| word.len() > 1);
    }
    has_one_mistyped_word(&left_words, &right_words)
}

/// Whether one name has a letter more than the other, if separators are ignored. This catches
/// `premerg` for `pre_merge`, which a comparison word by word would miss.
fn has_extra_letter_when_joined(left_words: &[String], right_words: &[String]) -> bool {
    let has_several_words = left_words.len() > 1 || right_words.len() > 1;
    let left = left_words.concat();
    let right = right_words.concat();
    has_several_words && left.len() != right.len() && is_mistyped_word(&left, &right)
}

/// Whether the names have the same words, except for one that is mistyped.
fn has_one_mistyped_word(left_words: &[String], right_words: &[String]) -> bool {
    if left_words.len() != right_words.len() {
        return false;
    }
    let differing: Vec<_> = left_words
        .iter()
        .zip(right_words)
        .filter(|(left, right)| left != right)
        .collect();
    match differing[..] {
        [(left, right)] => is_mistyped_word(left, right),
        _ => false,
    }
}

fn is_mistyped_word(left: &str, right: &str) -> bool {
    let has_only_letters = left.chars().chain(right.chars()).all(char::is_alphabetic);
    if !has_only_letters || strsim::osa_distance(left, right) != 1 {
        return false;
    }
    // A swap is one edit to `osa_distance`, but two to `levenshtein`.
    let is_swap = strsim::levenshtein(left, right) == 2;
    let min_length = if is_swap {
        MIN_LENGTH_FOR_SWAPPED_LETTERS
    } else {
        MIN_LENGTH_FOR_WRONG_LETTER
    };
    left.len().max(right.len()) >= min_length
}

/// Whether the name is a number, or has no letters, like the version `1.2.3`.
fn is_numeric(name: &str) -> bool {
    parse_finite_number(name).is_some() || !name.contains(char::is_alphabetic)
}

fn lowercase_words(name: &str) -> Vec<String> {
    name.split(SEPARATORS)
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_in_case_or_separators_is_not_a_typo() {
        for (left, right) in [
            ("PyTorch", "pytorch"),
            ("pre-merge", "pre_merge"),
            ("premerge", "pre_merge"),
            ("pre.merge", "pre_merge"),
        ] {
            assert!(
                differs_only_in_case_or_separators(left, right),
                "{left} and {right}"
            );
            assert!(!is_typo(left, right), "{left} and {right}");
        }
    }

    #[test]
    fn a_missing_letter_or_a_swap_is_a_typo() {
        for (left, right) in [
            ("pytorh", "pytorch"),
            ("Pre-Merg", "pre_merge"),
            ("pr_merge", "pre_merge"),
            ("premerg", "pre_merge"),
            ("per_merge", "pre_merge"),
            ("B200-PyTorh", "B200-PyTorch"),
        ] {
            assert!(
                !differs_only_in_case_or_separators(left, right),
                "{left} and {right}"
            );
            assert!(is_typo(left, right), "{left} and {right}");
        }
    }

    #[test]
    fn equal_names_and_distinct_names_are_not_misspellings() {
        for (left, right) in [
            ("pytorch", "pytorch"),
            ("stage-a", "stage"),
            ("post_merge", "pre_merge"),
            ("GB200", "B200"),
            ("DGX_H100", "DGX_H200"),
            ("stage-a-test", "stage-b-test"),
            ("cpp", "cpu"),
            ("-1", "1"),
            ("1.2.3", "12.3"),
        ] {
            assert!(
                !differs_only_in_case_or_separators(left, right),
                "{left} and {right}"
            );
            assert!(!is_typo(left, right), "{left} and {right}");
        }
    }
}
