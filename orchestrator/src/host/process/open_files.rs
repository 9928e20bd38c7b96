//! The limit on open files.
//!
//! ci-run needs several descriptors for each part, so it raises its own soft limit. Tests get the
//! original limit back, so that they behave as they would without ci-run.

use std::io;
use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};

use crate::host::debug_log::OrLog;
use crate::host::syscall::set_soft_limit;

static ORIGINAL_LIMIT: LazyLock<Option<u64>> =
    LazyLock::new(|| getrlimit(Resource::Nofile).current);

/// The soft limit with which ci-run was started. `None` means unlimited.
pub fn original_limit() -> Option<u64> {
    *ORIGINAL_LIMIT
}

/// Raises this process's soft limit to the hard limit.
pub fn raise_limit() {
    // The original limit must be read before it changes.
    LazyLock::force(&ORIGINAL_LIMIT);
    let hard_limit = getrlimit(Resource::Nofile).maximum;
    set_soft_limit(Resource::Nofile, hard_limit).or_log("raise the limit on open files");
}

/// Sets the soft limit back to an [`original_limit`]. This is safe between fork and exec.
pub fn restore_limit(soft_limit: Option<u64>) -> io::Result<()> {
    set_soft_limit(Resource::Nofile, soft_limit)
}
