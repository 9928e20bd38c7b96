//! Replaces known texts with `***`, in a whole text or in output that arrives in chunks.

use std::borrow::Cow;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};

const REPLACEMENT: &str = "***";

/// A set of texts to hide. Where several match at one position, the longest is replaced.
#[derive(Default)]
pub struct Mask {
    sorted_texts: Vec<String>,
    /// The length of the longest text, in bytes.
    max_length: usize,
    /// The searcher for the texts, or `None` if there is nothing to mask.
    searcher: Option<AhoCorasick>,
}

impl Mask {
    pub fn new(texts: impl Iterator<Item = String>) -> Self {
        let mut sorted_texts: Vec<String> = texts.filter(|text| !text.is_empty()).collect();
        sorted_texts.sort();
        let Some(max_length) = sorted_texts.iter().map(String::len).max() else {
            return Self::default();
        };
        let searcher = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(&sorted_texts)
            .expect("an environment is far smaller than the searcher's limits");
        Self {
            sorted_texts,
            max_length,
            searcher: Some(searcher),
        }
    }

    /// Replaces each match with `***`. A text without a match is not copied.
    pub fn apply<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if let Some(searcher) = &self.searcher
            && searcher.is_match(text)
        {
            return Cow::Owned(self.replace(text, |_| REPLACEMENT.to_owned()));
        }
        Cow::Borrowed(text)
    }

    /// Replaces each match with what `replacement` returns for it.
    pub fn replace(&self, text: &str, replacement: impl Fn(&str) -> String) -> String {
        let Some(searcher) = &self.searcher else {
            return text.to_owned();
        };
        let mut replaced = String::new();
        searcher.replace_all_with(text, &mut replaced, |_, matched, replaced| {
            replaced.push_str(&replacement(matched));
            // Returning true continues the search.
            true
        });
        replaced
    }

    /// The first offset, at or after `from`, at which the rest of `bytes` could grow into one of
    /// the texts. Returns the length of `bytes` if there is none.
    fn partial_match_start(&self, bytes: &[u8], from: usize) -> usize {
        let earliest = from.max(bytes.len().saturating_sub(self.max_length));
        (earliest..bytes.len())
            .find(|&offset| self.is_proper_prefix(&bytes[offset..]))
            .unwrap_or(bytes.len())
    }

    /// Whether one of the texts starts with `bytes` and is longer.
    fn is_proper_prefix(&self, bytes: &[u8]) -> bool {
        // If there is such a text, then the first one that sorts after `bytes` is one too.
        let next_index = self
            .sorted_texts
            .partition_point(|text| text.as_bytes() <= bytes);
        self.sorted_texts
            .get(next_index)
            .is_some_and(|text| text.as_bytes().starts_with(bytes))
    }
}

/// Masks output that arrives in chunks, which may split a secret at any byte.
pub struct MaskedStream {
    mask: Arc<Mask>,
    /// The end of the output so far, if it could be the start of a secret.
    held_back: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Input {
    MayContinue,
    Complete,
}

impl MaskedStream {
    pub fn new(mask: Arc<Mask>) -> Self {
        Self {
            mask,
            held_back: Vec::new(),
        }
    }

    /// Takes the next chunk, and returns the masked bytes that are safe to write now.
    pub fn push<'c>(&mut self, chunk: &'c [u8]) -> Cow<'c, [u8]> {
        if self.mask.searcher.is_none() {
            return Cow::Borrowed(chunk);
        }
        self.held_back.extend_from_slice(chunk);
        Cow::Owned(self.release(Input::MayContinue))
    }

    /// Returns the bytes that were held back, masked. Call this when the output is complete.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(Input::Complete)
    }

    /// Masks and removes the bytes of `held_back` whose masking no later chunk can change.
    fn release(&mut self, input: Input) -> Vec<u8> {
        let Some(searcher) = &self.mask.searcher else {
            // Without a searcher, `push` holds nothing back.
            return Vec::new();
        };
        let bytes = &self.held_back;
        let find_safe_end = |from: usize| match input {
            Input::MayContinue => self.mask.partial_match_start(bytes, from),
            Input::Complete => bytes.len(),
        };

        let mut released = Vec::new();
        let mut copied_up_to = 0;
        let mut safe_end = find_safe_end(0);
        for found in searcher.find_iter(bytes) {
            // A match in the part that is held back may yet turn out to be part of a longer one.
            if found.start() >= safe_end {
                break;
            }
            released.extend_from_slice(&bytes[copied_up_to..found.start()]);
            released.extend_from_slice(REPLACEMENT.as_bytes());
            copied_up_to = found.end();
            // This match has used up the start of the partial match, so look for a later one.
            if copied_up_to > safe_end {
                safe_end = find_safe_end(copied_up_to);
            }
        }
        released.extend_from_slice(&bytes[copied_up_to..safe_end]);
        self.held_back.drain(..safe_end);
        released
    }
}
