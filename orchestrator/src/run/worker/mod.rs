//! TODO

pub mod controller;
pub mod diagnose;
pub mod leaks;
pub mod link;
pub mod output;
pub mod seat;
pub mod spool;
pub mod watched;
