//! Keeps the user's secrets out of everything that ci-run writes or posts.
//!
//! Text is masked where it enters ci-run: the output and the replies of workers, servers and
//! `setup`, and the command lines of processes. The console and the bot's posts are masked again on
//! the way out.
//!
//! `rules` decides which values are secrets, `forms` lists the ways in which one can appear in
//! text, and `mask` replaces those. `known` holds the secrets of this process, and
//! `store_credentials` knows which variables are the store's. The debug log is masked by this
//! folder, so logging from here could deadlock.

mod forms;
mod known;
mod mask;
mod rules;
pub mod store_credentials;
#[cfg(test)]
mod tests;

pub use known::{
    are_present, declare, declare_store_on_s3, from_references, is_secret_variable, mask,
    mask_in_place, masked_pattern, masked_stream, masked_texts_for_workers, remove_credentials,
    set_masked_texts, to_references,
};
pub use mask::MaskedStream;
