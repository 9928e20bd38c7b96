//! The user's repository: its project file, test lists, waivers, recorded times and baselines.
//!
//! Start with [`Project`], which finds these files and reads them on demand. It lives in `disk`.
//! The modules that parse and check the files' text (`syntax`, `config`, `lists`, `durations`,
//! `metrics` and `near_miss`) are pure: they use no files, clock or processes. `python` reads
//! Python source without running it, `init` drafts a first project file, and `changes` tells which
//! stages a changed file concerns.

pub mod changes;
pub mod config;
pub mod disk;
pub mod durations;
pub mod init;
pub mod lists;
pub mod metrics;
pub mod near_miss;
pub mod python;

pub mod syntax;
#[cfg(test)]
pub mod test_support;

pub use disk::project::Project;
