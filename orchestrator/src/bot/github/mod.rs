//! A client for GitHub's REST API, for one repository.
//!
//! `api.rs` has the endpoints that the bot uses, and `client.rs` the HTTP beneath them. The token
//! leaves this folder in only two ways: in requests to the API's URL, and in the git configuration
//! that [`GitHub::git_credentials`] returns.

mod api;
mod auth;
mod client;
mod error;

pub use api::GitHub;
pub use auth::Credentials;
pub use error::ApiError;
