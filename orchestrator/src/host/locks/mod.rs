//! The locks through which all runs on a machine share GPUs and ports.
//!
//! A lease is a lock on a file in the lock [`folder`]. The kernel releases it when the last
//! descriptor is closed, so a run that is killed leaves no stale lock. A lease also holds a name in
//! the abstract socket namespace, which still shows the lease if its file is removed.

pub mod folder;
pub mod lease_handle;
pub mod path_claims;
pub mod socket_names;
