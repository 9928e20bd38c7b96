//! The bot's private, bare copy of the repository.
//!
//! The bot reads project files and diffs straight from git's objects, so no code of a pull request
//! runs before it has been approved. A branch's name is passed only as a full reference, and a URL
//! only after `--`, so that git cannot take either for an option.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::bot::secrets::environment_without_secrets;
use crate::bot::state_folder::{lock_folder, share_with_group};
use crate::error::{Error, OrMachineFault, Result};
use crate::host::git::{Git, GitError};
use crate::host::text::decode;
use crate::project::changes::{ChangedFiles, Changes};
use crate::project::config::{Config, Suite};
use crate::project::disk::project_file::PROJECT_FILE_PATHS;

const FETCH_SETTINGS: [&str; 3] = [
    // Garbage collection in the background could drop a commit that a queued run still needs.
    "gc.auto=0",
    // These two abort a fetch that has stalled for two minutes.
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
];

/// A bare repository, which the first fetch creates.
pub struct Mirror {
    folder: PathBuf,
}

impl Mirror {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Fetches references under their own names. `credentials` is a git configuration file's text.
    ///
    /// The credentials reach git in a private temporary file. Other users could read them in a
    /// command line, and a pull request's code could in an environment variable or a checkout.
    pub fn fetch(&self, url: &str, references: &[&str], credentials: &str) -> Result<()> {
        let preparing = || "prepare a fetch";
        std::fs::create_dir_all(&self.folder).or_machine_fault(preparing)?;
        // Concurrent fetches would race to update the same references.
        let _lock = lock_folder(&self.folder).or_machine_fault(preparing)?;
        git(&self.folder, ["init", "--quiet", "--bare"])?;

        let credentials_file = self
            .temporary_file(credentials)
            .or_machine_fault(preparing)?;
        let credentials_path = credentials_file
            .path()
            .canonicalize()
            .or_machine_fault(preparing)?;
        let include_credentials = format!("include.path={}", credentials_path.display());
        let refspecs: Vec<_> = references
            .iter()
            .map(|reference| format!("+{reference}:{reference}"))
            .collect();

        let mut args = vec!["-c", &include_credentials];
        for setting in FETCH_SETTINGS {
            args.extend(["-c", setting]);
        }
        args.extend(["fetch", "--quiet", "--no-tags", "--", url]);
        args.extend(refspecs.iter().map(String::as_str));
        git(&self.folder, args)?;
        Ok(())
    }

    /// Returns a file that only the bot's user can read, and that is removed when it is dropped.
    fn temporary_file(&self, text: &str) -> io::Result<NamedTempFile> {
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(text.as_bytes())?;
        Ok(file)
    }

    /// Parses a revision's project file. A revision without one is a plain pytest project.
    pub fn project_file(&self, revision: &str) -> Result<Config> {
        let mut args = vec!["ls-tree", "--name-only", "--end-of-options", revision];
        args.extend(PROJECT_FILE_PATHS);
        let listing = git(&self.folder, args)?;
        let listing = String::from_utf8_lossy(&listing);
        let Some(file_name) = listing.lines().next() else {
            return Ok(Config::implied("pytest", Suite::default()));
        };

        Ok(Config::parse(
            file_name,
            &self.read_file(revision, file_name)?,
        )?)
    }

    /// What `commit`, whose project file is `config`, has changed since it branched off `base`.
    pub fn changes(&self, base: &str, commit: &str, config: &Config) -> Result<Changes> {
        let files = ChangedFiles {
            project_folder: String::new(),
            paths: self.changed_paths(base, commit)?,
        };
        let read = |path: &str| self.read_file(commit, path).ok();
        Ok(Changes::new(files, config, &PROJECT_FILE_PATHS, &read))
    }

    pub fn merge_base(&self, base: &str, commit: &str) -> Result<String> {
        let output = git(
            &self.folder,
            ["merge-base", "--end-of-options", base, commit],
        )?;
        Ok(String::from_utf8_lossy(&output).trim().to_owned())
    }

    fn read_file(&self, revision: &str, path: &str) -> Result<String> {
        let object = format!("{revision}:{path}");
        let bytes = git(&self.folder, ["cat-file", "blob", &object])?;
        Ok(decode(&bytes).text.into())
    }

    /// Lists the paths that `commit` has changed since it branched off `base`.
    ///
    /// A renamed file is listed under both names, so that moving a file away cannot avoid the
    /// stages that its old path requires.
    fn changed_paths(&self, base: &str, commit: &str) -> Result<Vec<String>> {
        let range = format!("{base}...{commit}");
        let args = [
            "diff",
            "--name-only",
            "--no-renames",
            "-z",
            "--end-of-options",
            &range,
            "--",
        ];
        let output = git(&self.folder, args)?;
        Ok(String::from_utf8_lossy(&output)
            .split_terminator('\0')
            .map(str::to_owned)
            .collect())
    }

    /// Creates a checkout of one commit. It shares no file with the mirror and has no remote, so
    /// the code that runs in it cannot alter the mirror, from which the policy is read.
    pub fn check_out(&self, commit: &str, base: Option<&str>, destination: &Path) -> Result<()> {
        std::fs::create_dir_all(destination)
            .or_machine_fault(|| format!("create {}", destination.display()))?;
        share_with_group(destination)?;
        let mirror = self
            .folder
            .canonicalize()
            .or_machine_fault(|| "find the mirror")?;
        let mirror = mirror.to_string_lossy();

        let init = ["init", "--quiet"];
        let fetch = ["fetch", "--quiet", "--depth=1", "--", &mirror, commit];
        let checkout = ["checkout", "--quiet", "--detach", "FETCH_HEAD"];
        git(destination, init)?;
        git(destination, fetch)?;
        git(destination, checkout)?;
        if let Some(base) = base {
            git(
                destination,
                ["fetch", "--quiet", "--depth=1", "--", &mirror, base],
            )?;
        }
        Ok(())
    }
}

/// Runs git without the bot's secrets in its environment, and returns its stdout.
fn git(folder: &Path, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Vec<u8>> {
    // The wrapper's user must be able to write in a checkout, which it shares through a group.
    let git = Git::in_folder(folder)
        .unattended_with_env(environment_without_secrets())
        .group_writable();
    match git.args(args).run() {
        Err(GitError::Failed(stderr)) => Err(Error::Machine(format!("git failed: {stderr}"))),
        result => result.or_machine_fault(|| "run git"),
    }
}
