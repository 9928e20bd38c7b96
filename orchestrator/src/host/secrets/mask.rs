//! Replaces known texts with `***`, in a whole text or in one that arrives in chunks.

use std::borrow::Cow;
use std::sync::Arc;

use aho_corasick::{AhoCorasick, MatchKind};

const MASKED: &str = "***";

#[derive(Default)]
pub struct Mask {
    /// Sorted.
    pieces: Vec<String>,
    longest: usize,
    /// `None` if there is nothing to mask.
    finder: Option<AhoCorasick>,
}

impl Mask {
    pub fn new(pieces: impl Iterator<Item = String>) -> Self {
        let mut pieces: Vec<_> = pieces.filter(|piece| !piece.is_empty()).collect();
        pieces.sort();
        let longest = pieces.iter().map(String::len).max().unwrap_or(0);
        let finder = (!pieces.is_empty()).then(|| {
            let finder = AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(&pieces);
            finder.expect("an environment is far smaller than the finder's limits")
        });
        Self {
            pieces,
            longest,
            finder,
        }
    }

    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        match &self.finder {
            Some(finder) if finder.is_match(text) => {
                Cow::Owned(self.replace(text, |_| MASKED.to_owned()))
            }
            _ => Cow::Borrowed(text),
        }
    }

    pub fn replace(&self, text: &str, replacement: impl Fn(&str) -> String) -> String {
        let Some(finder) = &self.finder else {
            return text.to_owned();
        };
        let mut replaced = String::new();
        finder.replace_all_with(text, &mut replaced, |_, found, replaced| {
            replaced.push_str(&replacement(found));
            true
        });
        replaced
    }

    /// Whether more bytes could turn these into one of the pieces.
    fn may_continue(&self, start: &[u8]) -> bool {
        let after = self
            .pieces
            .partition_point(|piece| piece.as_bytes() <= start);
        self.pieces
            .get(after)
            .is_some_and(|piece| piece.as_bytes().starts_with(start))
    }
}

/// Masks output that arrives in chunks, which may part a secret anywhere.
pub struct MaskedStream {
    mask: Arc<Mask>,
    /// The end of the last chunk, if a secret starts in that way.
    held_back: Vec<u8>,
}

impl MaskedStream {
    pub fn new(mask: Arc<Mask>) -> Self {
        Self {
            mask,
            held_back: Vec::new(),
        }
    }

    /// Returns what may be written now.
    pub fn push<'c>(&mut self, chunk: &'c [u8]) -> Cow<'c, [u8]> {
        if self.mask.finder.is_none() {
            return Cow::Borrowed(chunk);
        }
        self.held_back.extend_from_slice(chunk);
        Cow::Owned(self.release(false))
    }

    /// Returns what was held back, for when no more of the same output can follow.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(true)
    }

    fn release(&mut self, is_last: bool) -> Vec<u8> {
        let mask = &self.mask;
        let bytes = &self.held_back;
        let near_end = bytes.len().saturating_sub(mask.longest);
        let open_end_from = |start: usize| {
            let open = (start.max(near_end)..bytes.len())
                .find(|&at| !is_last && mask.may_continue(&bytes[at..]));
            open.unwrap_or(bytes.len())
        };
        let mut released = Vec::new();
        let mut done = 0;
        let mut open_end = open_end_from(0);
        for found in mask
            .finder
            .iter()
            .flat_map(|finder| finder.find_iter(bytes))
        {
            if found.start() >= open_end {
                break;
            }
            released.extend_from_slice(&bytes[done..found.start()]);
            released.extend_from_slice(MASKED.as_bytes());
            done = found.end();
            if done > open_end {
                open_end = open_end_from(done);
            }
        }
        released.extend_from_slice(&bytes[done..open_end]);
        self.held_back.drain(..open_end);
        released
    }
}
