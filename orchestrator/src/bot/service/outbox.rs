//! Sends the replies and statuses that wait in the queue's outbox.

use super::context::Service;
use super::queue::OutboxEntry;
use crate::bot::github::ApiError;
use crate::bot::rules::message::Message;
use crate::bot::rules::request::Request;
use crate::bot::state_folder::lock_folder;
use crate::error::{OrMachineFault, Result};
use crate::host::streams::eprint_line;

/// The comment that GitHub has created or edited for a task.
struct SentReply {
    task_id: i64,
    reply_id: u64,
}

/// Sends every message in the outbox, oldest first. After an error, the unsent messages stay for
/// the next call.
pub fn flush(service: &Service) -> Result<()> {
    // Without the lock, two processes could post the same reply twice.
    let _lock = lock_folder(&service.folder.private()).or_machine_fault(|| "lock the outbox")?;
    while let Some(OutboxEntry { number, message }) = service
        .queue
        .transaction(|queue| queue.oldest_unsent_message())?
    {
        let sent_reply = send(service, &message)?;
        service.queue.transaction(|queue| {
            if let Some(SentReply { task_id, reply_id }) = sent_reply {
                let mut task = queue.task(task_id)?;
                task.reply_id = Some(reply_id);
                queue.save(&task, Vec::new())?;
            }
            queue.remove_message(number)
        })?;
    }
    Ok(())
}

/// Sends one message. Success means that the message can leave the outbox.
fn send(service: &Service, message: &Message) -> Result<Option<SentReply>> {
    match message {
        Message::Status(status) => {
            if let Err(error) = service.repository.set_status(status) {
                tolerate_final_refusal(error, message)?;
            }
            Ok(None)
        }
        Message::Reply { task_id, body } => {
            let task = service.queue.transaction(|queue| queue.task(*task_id))?;
            if task.is_from_merge_queue() && task.request.pr == Request::NO_PR {
                return Ok(None);
            }
            match service.repository.post_reply(&task, body) {
                Ok(reply_id) => Ok(Some(SentReply {
                    task_id: task.id,
                    reply_id,
                })),
                Err(error) => {
                    tolerate_final_refusal(error, message)?;
                    Ok(None)
                }
            }
        }
    }
}

/// A message that GitHub will never accept is reported and dropped, since it would otherwise block
/// all the messages behind it. Any other error is returned.
fn tolerate_final_refusal(error: ApiError, message: &Message) -> Result<()> {
    if !error.is_final() {
        return Err(error.into());
    }
    let target = message.target();
    eprint_line(&format!("GitHub refused a {target}: {}", error.message));
    Ok(())
}
