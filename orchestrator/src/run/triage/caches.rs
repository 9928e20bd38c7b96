//! Finds a cache that a failure has filled. A test that passes with it may always fail without it.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::traced_paths::TracedPaths;

/// The kernel stamps files with a clock that lags by up to one tick.
const FILE_CLOCK_LAG_S: f64 = 0.02;

/// When a test was running, in Unix times.
pub struct Period(pub RangeInclusive<f64>);

impl Period {
    pub fn between(start_s: f64, end_s: f64) -> Self {
        Self(start_s - FILE_CLOCK_LAG_S..=end_s)
    }

    pub fn since(start: SystemTime) -> Self {
        Self::between(unix_time(start), unix_time(SystemTime::now()))
    }
}

pub fn creation_time(file: &Metadata) -> Option<f64> {
    file.created().or(file.modified()).ok().map(unix_time)
}

fn unix_time(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs_f64()
}

/// The files of caches that a trial has used, with their times of creation.
#[derive(Default)]
pub struct CachedFiles(Vec<(PathBuf, f64)>);

impl CachedFiles {
    pub fn used_in(traced: &TracedPaths) -> Self {
        let home = std::env::home_dir();
        let named_caches: Vec<PathBuf> = std::env::vars_os()
            .filter(|(name, _)| name.to_string_lossy().contains("CACHE"))
            .map(|(_, value)| PathBuf::from(value))
            .filter(|path| path.is_absolute())
            .collect();
        let is_cached = |path: &&PathBuf| {
            is_in_cache(path, home.as_deref())
                || named_caches.iter().any(|cache| path.starts_with(cache))
        };
        let used = traced.read.union(&traced.examined).filter(is_cached);
        let files = used.filter_map(|path| {
            let file = path.metadata().ok().filter(Metadata::is_file)?;
            Some((path.clone(), creation_time(&file)?))
        });
        Self(files.collect())
    }

    pub fn created_during(&self, periods: &[Period]) -> Option<&Path> {
        let is_during = |time: &f64| periods.iter().any(|period| period.0.contains(time));
        let (path, _) = self.0.iter().find(|(_, created)| is_during(created))?;
        Some(path)
    }
}

/// Triton, CUDA and others keep their caches in hidden folders of the home folder.
fn is_in_cache(file: &Path, home: Option<&Path>) -> bool {
    let folder = file.parent().unwrap_or(file);
    // Python's and pytest's own caches change no outcome.
    if folder
        .iter()
        .any(|name| name == "__pycache__" || name == ".pytest_cache")
    {
        return false;
    }
    let is_named_as_cache = |name: &OsStr| {
        let name = name.to_string_lossy().to_lowercase();
        name.ends_with("cache") || name.starts_with("torchinductor_")
    };
    let first_below_home = home.and_then(|home| folder.strip_prefix(home).ok()?.iter().next());
    folder.iter().any(is_named_as_cache)
        || first_below_home.is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
