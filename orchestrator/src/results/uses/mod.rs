//! What each test used: from the traces of a run to a record in the store, and back.
//!
//! `attribution` divides a trace among `scopes`. `imports` and `inherited_state` link each scope to
//! the earlier ones that served it, and `assemble` makes the record. `store` keeps the records, and
//! `disk` reads the files that they are held against. `plan::affected` has the format and the rules.

mod assemble;
mod attribute_paths;
mod attribution;
mod changers;
pub mod disk;
mod imports;
mod inherited_state;
pub mod paths;
mod python;
mod scopes;
pub mod store;

pub use assemble::{PassedTest, make_record};
pub use scopes::{Role, Trace};
