//! Keeps the caches of some libraries out of a part's `TMPDIR`, which is deleted after each run.

use std::ffi::OsString;

/// Environment variables that point each cache at the folder that it would have without ci-run.
/// A variable that the caller has set is left alone.
pub fn persistent_cache_env() -> Vec<(OsString, OsString)> {
    let user = user_name();
    let caches = [
        // The cache of torch.compile, which holds Triton's kernels too.
        ("TORCHINDUCTOR_CACHE_DIR", format!("torchinductor_{user}")),
        ("CUTE_DSL_CACHE_DIR", format!("{user}/cutlass_python_cache")),
        // The vocabularies that tiktoken downloads.
        ("DATA_GYM_CACHE_DIR", "data-gym-cache".to_owned()),
    ];
    let mut env = Vec::new();
    for (variable, folder) in caches {
        if std::env::var_os(variable).is_some() {
            continue;
        }
        if let Ok(path) = std::path::absolute(std::env::temp_dir().join(folder)) {
            env.push((variable.into(), path.into()));
        }
    }
    env
}

/// Reads the variables that Python's `getpass.getuser` reads, in the same order.
fn user_name() -> String {
    ["LOGNAME", "USER", "LNAME", "USERNAME"]
        .into_iter()
        .filter_map(|variable| std::env::var(variable).ok())
        .find(|name| !name.is_empty())
        .unwrap_or_else(|| format!("uid_{}", rustix::process::getuid().as_raw()))
}
