//! TODO

pub mod nearest;
pub mod pattern;
pub mod source;
pub mod spelling;
pub mod template;
pub mod values;
pub mod yaml;
