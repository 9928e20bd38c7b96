//! Journals and logs on disk: writing a journal, reading it back, and quoting from a log.

mod log_excerpt;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use log_excerpt::excerpt;
pub use read::read_run;
pub use write::Writer;
