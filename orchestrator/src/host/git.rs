//! Runs git. Every call of git goes through here.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, io};

use rustix::fs::Mode;

/// A builder for one git command.
pub struct Git(Command);

/// Why a git command gave no output to use.
#[derive(Debug)]
pub enum GitError {
    CannotStart(io::Error),
    /// Git exited with an error. The text is its stderr.
    Failed(String),
}

impl Git {
    pub fn in_folder(folder: &Path) -> Self {
        let mut command = Command::new("git");
        command.current_dir(folder);
        Self(command)
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(args);
        self
    }

    /// Sets a key of git's configuration for this call. Call it before adding the subcommand.
    pub fn config(self, key: &str, value: impl AsRef<OsStr>) -> Self {
        let mut setting = OsString::from(format!("{key}="));
        setting.push(value);
        self.args(["-c".into(), setting])
    }

    /// Replaces the environment, and keeps git from asking for a password on the terminal.
    pub fn unattended_with_env(
        mut self,
        env: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Self {
        self.0.env_clear().envs(env).env("GIT_TERMINAL_PROMPT", "0");
        self
    }

    /// Drops the variables that point git at a repository, as they do inside a hook.
    pub fn without_ambient_repository(mut self) -> Self {
        for name in [
            "GIT_DIR",
            "GIT_COMMON_DIR",
            "GIT_WORK_TREE",
            "GIT_INDEX_FILE",
            "GIT_OBJECT_DIRECTORY",
        ] {
            self.0.env_remove(name);
        }
        self
    }

    /// Lets the group write the files that git creates.
    pub fn group_writable(mut self) -> Self {
        // SAFETY: umask is a plain system call, which is safe between fork and exec.
        unsafe {
            self.0.pre_exec(|| {
                rustix::process::umask(Mode::WOTH);
                Ok(())
            });
        }
        self
    }

    /// Returns what git wrote to stdout.
    pub fn run(mut self) -> Result<Vec<u8>, GitError> {
        let output = self.0.output().map_err(GitError::CannotStart)?;
        let args: Vec<_> = self.0.get_args().collect();
        let folder = self.0.get_current_dir();
        tracing::debug!(?args, ?folder, status = %output.status, "git");
        if output.status.success() {
            return Ok(output.stdout);
        }
        let stderr = String::from_utf8_lossy(&output.stderr);
        Err(GitError::Failed(stderr.trim().to_owned()))
    }
}

/// The paths in the output of a command with `-z`.
pub fn split_paths(listing: &[u8]) -> Vec<PathBuf> {
    let paths = listing
        .split(|&byte| byte == 0)
        .filter(|path| !path.is_empty());
    paths.map(|path| OsStr::from_bytes(path).into()).collect()
}

impl fmt::Display for GitError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::CannotStart(cause) => cause.fmt(formatter),
            Self::Failed(stderr) => formatter.write_str(stderr),
        }
    }
}

impl std::error::Error for GitError {}
