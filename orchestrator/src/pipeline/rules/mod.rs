//! TODO

pub mod choose;
pub mod flags;
pub mod jobs;
pub mod matrix;
#[cfg(test)]
mod tests;
