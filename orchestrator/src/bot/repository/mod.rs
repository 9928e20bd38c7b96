//! The repository whose pull requests the bot serves: one on GitHub, or the user's own checkout.
//!
//! Start with the trait in `interface.rs`.

mod interface;
mod local;
mod mirror;
mod remote;

pub use interface::Repository;
pub use local::LocalCheckout;
pub use remote::GitHubRepository;
