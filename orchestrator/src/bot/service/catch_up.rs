//! Finds the commands and merge groups that were never delivered. GitHub sends each event once,
//! whether or not the server is there to receive it.

use jiff::Timestamp;

use super::context::Service;
use super::queue::CommentCursor;
use super::tasks;
use crate::bot::rules::comments::{self, Comment};
use crate::bot::rules::event_time::EventTime;
use crate::bot::rules::request::Request;
use crate::error::{Error, Result};
use crate::host::streams::eprint_line;

/// Each listing starts this long before the end of the previous one, because a comment may take a
/// while to appear in listings.
const OVERLAP_SECONDS: i64 = 60;

/// Records where catching up begins, unless an earlier server has. Without this limit, a new bot
/// would act on every old command in the repository.
pub fn initialize_cursor(service: &Service) -> Result<()> {
    if service.queue.transaction(|queue| queue.cursor())?.is_some() {
        return Ok(());
    }
    // A queue without a cursor may still have tasks, from an older version or from Actions jobs.
    let start = match service.queue.transaction(|queue| queue.last_task())? {
        Some(task) if task.request.comment_id().is_some() => task.request.time(),
        _ => time_of_newest_comment(service),
    };
    let cursor = CommentCursor {
        start,
        last_change: start,
    };
    service
        .queue
        .transaction(|queue| queue.save_cursor(&cursor))
}

/// This machine's clock may differ from GitHub's, so it is used only if GitHub does not respond.
fn time_of_newest_comment(service: &Service) -> EventTime {
    match service.repository.newest_comment() {
        Ok(Some(comment)) => comment.created(),
        Ok(None) => EventTime::default(),
        Err(error) => {
            eprint_line(&error.message());
            EventTime {
                microsecond: Timestamp::now().as_microsecond(),
                id: 0,
            }
        }
    }
}

/// Enqueues the unanswered commands that have been written since the last call.
pub fn enqueue_missed_commands(service: &Service) -> Result<()> {
    let Some(mut cursor) = service.queue.transaction(|queue| queue.cursor())? else {
        return Err(Error::Machine("the bot's queue has lost its cursor".into()));
    };
    let since_second = cursor.last_change.microsecond / 1_000_000 - OVERLAP_SECONDS;
    let since = Timestamp::from_second(since_second.max(0)).unwrap_or_default();
    let listed = service.repository.comments_since(since)?;

    let commands = listed
        .iter()
        .filter(|comment| comment.created() > cursor.start)
        .filter_map(|comment| comment.unedited_request(comment.pr()?));
    let mut missed = not_in_queue(service, commands)?;
    if !missed.is_empty() {
        // A machine with another queue may have answered a command, which must not run twice.
        let replies = service.trusted_replies(&listed)?;
        missed.retain(|request| !comments::is_answered(request, &replies));
        tasks::enqueue(service, missed)?;
    }

    if let Some(last_change) = listed.iter().map(Comment::last_changed).max()
        && last_change > cursor.last_change
    {
        cursor.last_change = last_change;
        service
            .queue
            .transaction(|queue| queue.save_cursor(&cursor))?;
    }
    Ok(())
}

/// Enqueues the merge groups that the queue does not know, and that therefore wait for a status.
pub fn enqueue_missed_merge_groups(service: &Service) -> Result<()> {
    let groups = service.repository.merge_groups()?;
    let requests = groups.into_iter().map(Request::for_merge_group);
    for request in not_in_queue(service, requests)? {
        // A merge group passes no gate. Without this check, anybody who can push could run code
        // and earn the required status by naming a branch like a merge group.
        if let Some(group) = &request.merge_group
            && service.repository.is_made_by_merge_queue(group)?
        {
            tasks::enqueue(service, vec![request])?;
        }
    }
    Ok(())
}

fn not_in_queue(
    service: &Service,
    requests: impl Iterator<Item = Request>,
) -> Result<Vec<Request>> {
    service.queue.transaction(|queue| {
        let mut unknown = Vec::new();
        for request in requests {
            if !queue.has_task_for(&request)? {
                unknown.push(request);
            }
        }
        Ok(unknown)
    })
}
