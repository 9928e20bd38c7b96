//! The bot at work. Wherever a request comes from, it goes through the same steps:
//!
//! 1. `tasks::enqueue` stores it in the queue (`queue.rs`) as a new task.
//! 2. `decide.rs` or `merge_queue.rs` checks it, and `tasks::record_decision` stores the decision.
//! 3. `launch.rs` runs the pipeline, if a run was approved.
//! 4. `outbox.rs` sends the replies and statuses that the other steps have stored.
//!
//! `one_shot.rs` takes one request through these steps and returns, so start reading there.
//! `server.rs` runs them on threads of their own, fed by `webhook.rs` and `catch_up.rs`.

pub mod catch_up;
mod cleanup;
mod context;
mod decide;
mod launch;
mod merge_queue;
mod new_run;
pub mod one_shot;
mod outbox;
mod owner;
mod pipeline_command;
mod queue;
pub mod server;
mod tasks;
mod webhook;

pub use context::Service;
pub use decide::decide;
pub use webhook::WebhookSettings;
