//! Tries a comment in the user's own checkout, with no GitHub.

use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;

use super::repository::LocalCheckout;
use super::rules::command::command_line;
use super::rules::decision::Decision;
use super::rules::message::Message;
use super::rules::request::Request;
use super::rules::task::Task;
use super::service::{Service, decide, one_shot};
use super::state_folder::StateFolder;
use crate::error::{Diagnostic, Result};
use crate::host::mutex::lock;
use crate::project::Project;
use crate::project::disk::git_history::merge_base;

/// A comment on an imaginary pull request, whose head is the current checkout.
pub struct LocalComment {
    pub text: String,
    pub pr: u64,
    /// The git revision to compare the checkout with. With `None`, the changes are unknown.
    pub base: Option<String>,
}

/// What came of a comment.
pub struct Transcript {
    pub exit_code: u8,
    /// The replies and statuses that would have gone to GitHub, in order.
    pub messages: Vec<Message>,
}

impl LocalComment {
    /// Returns what the bot would do, without doing it.
    pub fn preview(&self) -> Result<Decision> {
        let request = self.request()?;
        let service = self.open_service(&|_| {})?;
        Ok(decide(&service, &Task::unsaved(request)))
    }

    /// Carries the command out. `on_message` receives each reply and status as it is sent.
    pub fn act(&self, on_message: impl Fn(&Message) + Sync) -> Result<Transcript> {
        let request = self.request()?;
        let messages = Mutex::new(Vec::new());
        let show_and_keep = |message: &Message| {
            on_message(message);
            let mut messages = lock(&messages);
            messages.push(message.clone());
        };

        let service = self.open_service(&show_and_keep)?;
        let exit_code = one_shot::act(&service, request)?;
        drop(service);
        Ok(Transcript {
            exit_code,
            messages: messages
                .into_inner()
                .unwrap_or_else(PoisonError::into_inner),
        })
    }

    fn request(&self) -> Result<Request> {
        let Some(line) = command_line(&self.text) else {
            let error = Diagnostic::new("this comment is no command")
                .help("its first line must start with /bot; try `/bot help`");
            return Err(error.into());
        };
        let now = Timestamp::now();
        Ok(Request {
            // The key is unique, and is no number, so that it is not taken for a comment's id.
            key: format!("{now} {}", std::process::id()),
            pr: self.pr,
            author: std::env::var("USER").unwrap_or_else(|_| "you".to_owned()),
            line,
            written_at: now.to_string(),
            merge_group: None,
        })
    }

    fn open_service<'r>(&self, on_message: &'r (dyn Fn(&Message) + Sync)) -> Result<Service<'r>> {
        let project = Project::find()?;
        let changes = project.changes_since(self.base.as_deref())?;
        let folder = StateFolder(project.state_dir()?.join("bot"));
        let checkout = LocalCheckout {
            merge_base: merge_base(&project.root, self.base.as_deref()).ok(),
            project,
            changes,
            on_message,
        };
        Service::open(Box::new(checkout), &folder, None)
    }
}
