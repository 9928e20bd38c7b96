//! The pull-request bot's decisions: what a comment asks, who may ask it, and what is answered. No network or files.

pub mod command;
pub mod comments;
pub mod delivery;
pub mod merge_group;
pub mod order;
pub mod past;
pub mod policy;
pub mod reply;
pub mod scope;
pub mod task;
#[cfg(test)]
mod tests;
