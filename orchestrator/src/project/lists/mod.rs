//! TODO

pub mod condition;
pub mod entry;
pub mod facts;
pub mod registered;
pub mod test_db;
pub mod waivers;
