//! The pull-request bot. It runs pipelines for comments such as `/bot run`, and for merge groups.
//!
//! There are two ways in. `deployment.rs` works against GitHub, as a webhook server or in an
//! Actions job. `local_comment.rs` tries one comment in a checkout. Both use these folders:
//!
//! - `rules/` decides what a comment asks for, who may ask for it, and what the answer is.
//! - `github/` is the client for GitHub's REST API.
//! - `repository/` puts GitHub and a local checkout behind one trait.
//! - `service/` keeps the queue, runs the pipelines and sends the replies.
//!
//! The bot holds a token that can pass any commit, and it runs code that strangers have written.
//! Most of its checks keep the two apart, or keep one approval from covering more than one commit.

mod deployment;
mod github;
mod local_comment;
mod repository;
mod rules;
mod secrets;
mod service;
mod state_folder;

pub use deployment::Deployment;
pub use local_comment::LocalComment;
pub use rules::decision::Decision;
pub use rules::message::Message;
pub use rules::task::ApprovedRun;
