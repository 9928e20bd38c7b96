//! Unit tests of the bot's rules.

mod commands;
mod formats;
mod permissions;
