//! Profiles: what each kind of server is told, and which of the files that it writes are kept, and where.

pub mod request;
#[cfg(test)]
mod tests;
pub mod traces;
