//! Holds lists, waivers and stages against the tests that exist. Values in, findings out.

pub mod collected;
mod coverage;
pub mod finding;
pub mod lists;
pub mod read_sources;
pub mod scripts;
pub mod settings;
pub mod shadows;
pub mod subject;
pub mod unimported;
pub mod which;
