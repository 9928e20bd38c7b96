//! Finds what was never delivered. GitHub sends each event once, whether or not the bot is there to take it.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Service;
use crate::bot::rules::comments::{self, Comment, Reply};
use crate::bot::rules::order::Order;
use crate::bot::rules::task::Request;
use crate::error::{Error, Result};
use crate::host::streams::say;
use crate::project::config::Role;

/// Each list starts this long before the end of the last, since a comment may take a while to appear in one.
const OVERLAP: Duration = Duration::from_secs(60);

/// How far the repository's comments have been read.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Cursor {
    /// Comments up to this one are from before the bot's time.
    start: Order,
    last_change: Order,
}

impl Service<'_> {
    /// Notes where catching up begins, unless an earlier server has. A new bot must not act on old commands.
    pub fn start_cursor(&self) -> Result<()> {
        if self.queue.change(|queue| queue.cursor())?.is_some() {
            return Ok(());
        }
        let last_request = self
            .queue
            .change(|queue| queue.last_task())?
            .map(|task| task.request);
        let start = match last_request.filter(|request| request.comment_id().is_some()) {
            Some(request) => request.order(),
            None => self.newest_comment(),
        };
        self.queue.change(|queue| {
            queue.save_cursor(&Cursor {
                start,
                last_change: start,
            })
        })
    }

    /// By GitHub's clock if it answers, since ours may differ.
    fn newest_comment(&self) -> Order {
        match self.forge.newest_comment() {
            Ok(newest) => newest.as_ref().map(Comment::order).unwrap_or_default(),
            Err(error) => {
                say(&error.message());
                Order {
                    microsecond: Timestamp::now().as_microsecond(),
                    id: 0,
                }
            }
        }
    }

    /// Queues the commands that have been written since the last call.
    pub fn catch_up_on_comments(&self) -> Result<()> {
        let cursor = self.queue.change(|queue| queue.cursor())?;
        let cursor =
            cursor.ok_or_else(|| Error::Machine("the bot's queue has lost its cursor".into()))?;
        let since = cursor.last_change.microsecond / 1_000_000 - OVERLAP.as_secs() as i64;
        let listed = self
            .forge
            .comments_since(Timestamp::from_second(since.max(0)).unwrap_or_default())?;
        let recent = listed
            .iter()
            .filter(|comment| comment.order() > cursor.start);
        let mut missed =
            self.unknown(recent.filter_map(|comment| comment.unedited_request(comment.pr()?)))?;
        if !missed.is_empty() {
            let replies = self.replies_among(&listed)?;
            missed.retain(|request| !comments::is_answered(request, &replies));
            self.accept(missed)?;
        }
        let newest = listed
            .iter()
            .map(Comment::last_change)
            .max()
            .filter(|newest| *newest > cursor.last_change);
        newest.map_or(Ok(()), |last_change| {
            self.queue.change(|queue| {
                queue.save_cursor(&Cursor {
                    last_change,
                    ..cursor
                })
            })
        })
    }

    /// Queues the merge groups that wait for a status.
    pub fn catch_up_on_merge_groups(&self) -> Result<()> {
        for request in self.unknown(
            self.forge
                .merge_groups()?
                .into_iter()
                .map(|group| group.request()),
        )? {
            // A group passes no gate, so a branch that somebody has named like one must not count.
            if let Some(group) = &request.merge_group
                && self.forge.is_made_by_merge_queue(group)?
            {
                self.accept(vec![request])?;
            }
        }
        Ok(())
    }

    fn unknown(&self, requests: impl Iterator<Item = Request>) -> Result<Vec<Request>> {
        self.queue.change(|queue| {
            let mut unknown = Vec::new();
            for request in requests {
                if !queue.has(&request.key)? {
                    unknown.push(request);
                }
            }
            Ok(unknown)
        })
    }

    /// Leaves out imitations. The bot writes as an App, or as a user who may set statuses.
    pub fn replies_among(&self, comments: &[Comment]) -> Result<Vec<Reply>> {
        let mut trusted = HashMap::new();
        let mut replies = Vec::new();
        for (author, reply) in comments
            .iter()
            .filter_map(|comment| comment.author().zip(comment.reply()))
        {
            if !trusted.contains_key(&author.login) {
                trusted.insert(
                    &author.login,
                    author.is_bot() || self.forge.role(&author.login)? >= Role::Write,
                );
            }
            if trusted[&author.login] {
                replies.push(reply);
            }
        }
        Ok(replies)
    }
}
