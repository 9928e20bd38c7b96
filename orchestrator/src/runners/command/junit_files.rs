//! Finds the JUnit files that one attempt at a command has written.
//!
//! Old files are never deleted, since a pattern may match files that are not ours. They are told
//! from new ones by their inode and change time.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::junit_xml::JunitResults;
use crate::error::Result;
use crate::host::files::display_relative;
use crate::host::locks::path_claims::PathClaim;
use crate::host::text::decode;

const WILDCARDS: [char; 2] = ['*', '?'];

/// Two writes that are closer than this may get the same time: a tick of the kernel's clock, or a
/// second on a file system that stores no fractions.
const FINE_RESOLUTION: Duration = Duration::from_millis(20);
const COARSE_RESOLUTION: Duration = Duration::from_millis(1020);

/// The files that a command's `junit` names.
pub struct JunitFiles<'c> {
    working_dir: &'c Path,
    /// The value of `junit`, for messages.
    as_written: &'c str,
    /// An absolute path that may have wildcards. It has no symbolic link before the first of them.
    pattern: String,
}

/// The files that existed at some moment.
pub struct Snapshot(BTreeMap<PathBuf, Version>);

/// Differs after every write to a file. Unlike the modification time, the change time cannot be
/// carried over by a copy.
#[derive(PartialEq)]
struct Version {
    inode: u64,
    size: u64,
    changed_since_epoch: Duration,
}

impl<'c> JunitFiles<'c> {
    pub fn new(working_dir: &'c Path, junit: &'c str) -> Self {
        let pattern = resolve_existing_start(&working_dir.join(junit));
        Self {
            working_dir,
            as_written: junit,
            pattern: pattern.to_string_lossy().into_owned(),
        }
    }

    /// Returns `None` while another command holds a pattern that may match the same files.
    pub fn try_claim(&self) -> Result<Option<PathClaim>> {
        PathClaim::try_take("junit", &self.pattern, |other| {
            may_overlap(&self.pattern, other)
        })
    }

    /// Notes the files that exist, and returns once a write would give each of them a new time.
    pub fn snapshot(&self) -> Snapshot {
        let versions = self.versions();
        if let Some(pause) = versions.values().map(Version::time_until_distinct).max() {
            std::thread::sleep(pause);
        }
        Snapshot(versions)
    }

    /// Reads the files that are new or changed. It is a problem if there is none.
    pub fn read_written_since(&self, before: &Snapshot) -> JunitResults {
        let mut results = JunitResults::default();
        let mut files = self.versions();
        let has_any_file = !files.is_empty();
        files.retain(|file, version| before.0.get(file) != Some(version));
        if files.is_empty() {
            let mut problem = format!("it did not write the JUnit file {}", self.as_written);
            if has_any_file {
                problem += ", which is left from earlier";
            }
            results.problems.push(problem);
        }
        for file in files.keys() {
            let name = display_relative(file, self.working_dir);
            match fs::read(file) {
                Ok(bytes) => results.add_file(&name, &decode(&bytes).text),
                Err(cause) => {
                    let problem = format!("cannot read the JUnit file {name}: {cause}");
                    results.problems.push(problem);
                }
            }
        }
        results
    }

    fn versions(&self) -> BTreeMap<PathBuf, Version> {
        let mut versions = BTreeMap::new();
        let matches = glob::glob(&as_glob(&self.pattern)).into_iter().flatten();
        for file in matches.flatten() {
            if let Some(version) = Version::of(&file) {
                versions.insert(file, version);
            }
        }
        versions
    }
}

impl Version {
    /// Returns `None` for anything but a regular file.
    fn of(file: &Path) -> Option<Self> {
        let metadata = file.metadata().ok().filter(fs::Metadata::is_file)?;
        let seconds = metadata.ctime().max(0) as u64;
        Some(Self {
            inode: metadata.ino(),
            size: metadata.size(),
            changed_since_epoch: Duration::new(seconds, metadata.ctime_nsec() as u32),
        })
    }

    fn time_until_distinct(&self) -> Duration {
        let resolution = if self.changed_since_epoch.subsec_nanos() == 0 {
            COARSE_RESOLUTION
        } else {
            FINE_RESOLUTION
        };
        let changed_at = UNIX_EPOCH + self.changed_since_epoch;
        let age = SystemTime::now().duration_since(changed_at);
        resolution.saturating_sub(age.unwrap_or_default())
    }
}

/// Resolves links and `..` as far as the path exists, so that two spellings of it are equal.
fn resolve_existing_start(path: &Path) -> PathBuf {
    for start in path.ancestors().skip(1) {
        if let Ok(resolved) = start.canonicalize()
            && let Ok(rest) = path.strip_prefix(start)
        {
            return resolved.join(rest);
        }
    }
    path.to_owned()
}

/// Brackets are ordinary characters here, since names such as `e2e[tp2].xml` have them.
fn as_glob(pattern: &str) -> String {
    pattern.replace('[', "[[]")
}

/// Whether a file could match both patterns. In doubt, it could.
fn may_overlap(first: &str, second: &str) -> bool {
    let matches = |pattern: &str, path: &str| {
        glob::Pattern::new(&as_glob(pattern)).is_ok_and(|glob| glob.matches(path))
    };
    match (first.split_once(WILDCARDS), second.split_once(WILDCARDS)) {
        (_, None) => matches(first, second),
        (None, _) => matches(second, first),
        (Some((first_start, _)), Some((second_start, _))) => {
            first_start.starts_with(second_start) || second_start.starts_with(first_start)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_overlap_if_one_file_could_match_both() {
        for (first, second, expected) in [
            ("/o/a[1].xml", "/o/a[1].xml", true),
            ("/o/a.xml", "/o/b.xml", false),
            ("/o/*.xml", "/o/b.xml", true),
            ("/o/**/*.xml", "/o/p/q/b.xml", true),
            ("/o/a*.xml", "/o/b.xml", false),
            ("/o/*.xml", "/o/a?.xml", true),
            ("/o/part0-*.xml", "/o/part1-*.xml", false),
        ] {
            assert_eq!(may_overlap(first, second), expected, "{first} {second}");
            assert_eq!(may_overlap(second, first), expected, "{second} {first}");
        }
    }

    #[test]
    fn only_files_that_were_written_meanwhile_count() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str| {
            let xml = format!("<testsuite><testcase name='{name}'/></testsuite>");
            fs::write(folder.path().join(name), xml).unwrap();
        };
        let files = JunitFiles::new(folder.path(), "./*[1].xml");
        write("old[1].xml");
        write("same[1].xml");

        let before = files.snapshot();
        assert!(files.read_written_since(&before).problems[0].contains("left from earlier"));
        write("same[1].xml");

        let results = files.read_written_since(&before);
        assert!(results.problems.is_empty());
        assert_eq!(results.cases.len(), 1);
        assert_eq!(results.cases[0].name, "same[1].xml");
    }
}
