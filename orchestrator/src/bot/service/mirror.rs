//! The bot's own bare copy of the repository. It is read without a work tree, so none of its code runs.

use std::ffi::OsStr;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::launch::without_secrets;
use crate::error::{Error, OrMachine, Result};
use crate::host::git::{Git, GitError};
use crate::host::text::decode;
use crate::project::config::{Config, Suite};
use crate::project::disk::project::FILES;

pub struct Mirror(pub PathBuf);

impl Mirror {
    /// The credentials reach git in a private file, so they are in no command line, variable or checkout.
    pub fn fetch(&self, url: &str, references: &[&str], credentials: &str) -> Result<()> {
        let fetching = || "prepare a fetch";
        std::fs::create_dir_all(&self.0).or_machine(fetching)?;
        let _turn = std::fs::File::open(&self.0)
            .and_then(|folder| folder.lock().map(|()| folder))
            .or_machine(fetching)?;
        git(&self.0, ["init", "--quiet", "--bare"])?;
        let mut file = tempfile::NamedTempFile::new_in(&self.0).or_machine(fetching)?;
        file.write_all(credentials.as_bytes())
            .or_machine(fetching)?;
        let include = format!(
            "include.path={}",
            file.path().canonicalize().or_machine(fetching)?.display()
        );
        let refspecs: Vec<_> = references
            .iter()
            .map(|reference| format!("+{reference}:{reference}"))
            .collect();
        // A collection in the background could drop a commit that a queued run needs.
        let options = [
            "-c",
            &include,
            "-c",
            "gc.auto=0",
            "-c",
            "http.lowSpeedLimit=1",
            "-c",
            "http.lowSpeedTime=120",
        ];
        let fetch = ["fetch", "--quiet", "--no-tags", "--", url];
        git(
            &self.0,
            options
                .into_iter()
                .chain(fetch)
                .chain(refspecs.iter().map(String::as_str)),
        )
        .map(drop)
    }

    pub fn config(&self, revision: &str) -> Result<Config> {
        let present = git(
            &self.0,
            ["ls-tree", "--name-only", "--end-of-options", revision]
                .into_iter()
                .chain(FILES),
        )?;
        let Some(file) = String::from_utf8_lossy(&present)
            .lines()
            .next()
            .map(str::to_owned)
        else {
            return Ok(Config::implied("pytest", Suite::default()));
        };
        let bytes = git(&self.0, ["cat-file", "blob", &format!("{revision}:{file}")])?;
        Ok(Config::parse(&file, &decode(&bytes).text)?)
    }

    pub fn changed(&self, base: &str, commit: &str) -> Result<Vec<String>> {
        let range = format!("{base}...{commit}");
        let paths = git(
            &self.0,
            [
                "diff",
                "--name-only",
                "--no-renames",
                "-z",
                "--end-of-options",
                &range,
                "--",
            ],
        )?;
        Ok(String::from_utf8_lossy(&paths)
            .split_terminator('\0')
            .map(str::to_owned)
            .collect())
    }

    /// It shares no file with the mirror, and has no remote.
    pub fn check_out(&self, commit: &str, place: &Path) -> Result<()> {
        std::fs::create_dir_all(place).or_machine(|| format!("create {}", place.display()))?;
        super::folders::share(place, false)?;
        let source = self.0.canonicalize().or_machine(|| "find the mirror")?;
        git(place, ["init", "--quiet"])?;
        git(
            place,
            [
                "fetch",
                "--quiet",
                "--depth=1",
                "--",
                &source.to_string_lossy(),
                commit,
            ],
        )?;
        git(place, ["checkout", "--quiet", "--detach", "FETCH_HEAD"]).map(drop)
    }
}

fn git(folder: &Path, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Vec<u8>> {
    // The wrapper's user shares the checkout through a group.
    let git = Git::in_folder(folder)
        .unattended_with_env(without_secrets())
        .group_writable();
    match git.args(args).run() {
        Err(GitError::Failed(stderr)) => Err(Error::Machine(format!("git failed: {stderr}"))),
        other => other.or_machine(|| "run git"),
    }
}
