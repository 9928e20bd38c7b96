//! Renders `report.html`, a single file that holds its data as JSON.
//!
//! The Rust code decides what the page says, and the scripts in `page/` only draw it. The names of
//! serialised fields are the interface between the two. Start at `document.rs`.

mod causes;
mod document;
mod files;
mod indexes;
mod notes;
mod quotes;
mod stage;
mod timeline;

pub use document::Page;
pub use files::LinkedFiles;
pub use stage::{Sources, StageData};
