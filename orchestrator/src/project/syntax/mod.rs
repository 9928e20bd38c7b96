//! Building blocks for parsing a user's files, and for pointing out the mistakes in them.
//!
//! Nothing here depends on the rest of `project`. Most parsers start from a [`source::Source`].

pub mod glob;
pub mod nearest;
pub mod path_globs;
pub mod pattern;
pub mod selector;
pub mod source;
pub mod spelling;
pub mod store_address;
pub mod template;
pub mod values;
pub mod yaml;
