//! TODO

pub mod foreground;
pub mod helper;
pub mod keeper;
pub mod ledger;
pub mod log;
pub mod open_files;
pub mod sandbox;
pub mod table;
pub mod tree;
