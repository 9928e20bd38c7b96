//! TODO

pub mod github;
pub mod rules;
pub mod service;
