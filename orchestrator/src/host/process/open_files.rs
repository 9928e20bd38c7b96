//! The limit on open files. Each part costs ci-run descriptors, so it lifts its own soft limit. Tests get the caller's.

use std::io;
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// `None` is no limit.
static CALLERS_LIMIT: LazyLock<Option<u64>> = LazyLock::new(|| getrlimit(Resource::Nofile).current);

pub fn callers_limit() -> Option<u64> {
    *CALLERS_LIMIT
}

pub fn raise_limit() {
    LazyLock::force(&CALLERS_LIMIT);
    let limit = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    )
    .ok();
}

/// Safe to call between fork and exec.
pub fn restore_limit(callers_limit: Option<u64>) -> io::Result<()> {
    Ok(setrlimit(
        Resource::Nofile,
        Rlimit {
            current: callers_limit,
            ..getrlimit(Resource::Nofile)
        },
    )?)
}
