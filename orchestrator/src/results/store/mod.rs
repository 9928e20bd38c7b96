//! What ci-run keeps in the store that a project's machines share. Start with `location.rs`.

mod location;

pub use location::{ProjectStore, set_location_from_flag};
