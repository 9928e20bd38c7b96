//! What git says about the checkout, where there is one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Diagnostic, OrMachine, Result};
use crate::host::git::{Git, GitError, split_paths};
use crate::host::hash::hash;

/// Files that change what tests do even if git does not track them. Other new files are mostly what tests wrote.
const SOURCE_FILES: [&str; 6] = [
    ":/*.py",
    ":/*.rs",
    ":/*pytest.ini",
    ":/*tox.ini",
    ":/*setup.cfg",
    ":/*.toml",
];

/// Overrides `ignore = dirty` and the like in a submodule's settings.
const ALL_SUBMODULES: &str = "--ignore-submodules=untracked";

#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    pub commit: String,
    /// Tracked files differ from the commit, or there are source files that git neither tracks nor ignores.
    pub dirty: bool,
    /// A hash of how tracked files differ, if any do.
    pub edits: Option<String>,
}

pub fn checkout(root: &Path) -> Option<Checkout> {
    let status = output(
        root,
        &[
            "status",
            "--porcelain=v2",
            "--branch",
            "--untracked-files=no",
            ALL_SUBMODULES,
        ],
    )
    .ok()?;
    let status = String::from_utf8_lossy(&status);
    let commit = status
        .lines()
        .find_map(|line| line.strip_prefix("# branch.oid "))
        .filter(|oid| *oid != "(initial)")?;
    let has_edits =
        status.lines().any(|line| !line.starts_with('#')) || !hidden_edits(root).is_empty();
    Some(Checkout {
        commit: commit.to_owned(),
        dirty: has_edits || !untracked_sources(root).is_empty(),
        edits: has_edits.then(|| hash_of_tracked_changes(root)),
    })
}

/// A hash of how the checkout differs from its commit.
pub fn hash_of_changes(root: &Path) -> String {
    hash_of_diff_and(root, untracked_sources(root))
}

/// As [`hash_of_changes`] would be if there were no untracked file.
pub fn hash_of_tracked_changes(root: &Path) -> String {
    hash_of_diff_and(root, Vec::new())
}

fn hash_of_diff_and(root: &Path, mut files: Vec<PathBuf>) -> String {
    let args = [
        "diff",
        "--binary",
        "--no-ext-diff",
        "--no-textconv",
        "--submodule=diff",
        ALL_SUBMODULES,
        "HEAD",
        "--",
    ];
    files.extend(hidden_edits(root));
    let with_content =
        |path: PathBuf| (std::fs::read(root.join(&path)).ok(), path.into_os_string());
    hash(&(
        output(root, &args).ok(),
        Vec::from_iter(files.into_iter().map(with_content)),
    ))
}

/// The files that make the checkout dirty.
pub fn dirty_files(root: &Path) -> Vec<PathBuf> {
    let tracked = paths(
        root,
        &["diff", "--name-only", "-z", ALL_SUBMODULES, "HEAD", "--"],
    );
    [tracked, hidden_edits(root), untracked_sources(root)].concat()
}

/// Edited files that git was told to pass over, with `--assume-unchanged` or `--skip-worktree`.
fn hidden_edits(root: &Path) -> Vec<PathBuf> {
    let listing = output(root, &["ls-files", "-z", "-v", "--stage", ":/"]).unwrap_or_default();
    let mut edited = Vec::new();
    for entry in listing
        .split(|&byte| byte == 0)
        .filter(|entry| matches!(entry.first(), Some(b'h' | b's' | b'S')))
    {
        // An entry is `TAG MODE OBJECT STAGE<tab>PATH`.
        let fields: Vec<_> = entry.splitn(5, |byte| b" \t".contains(byte)).collect();
        let [tag, mode, object, _, path] = fields[..] else {
            continue;
        };
        let path = Path::new(OsStr::from_bytes(path));
        let is_edited = if !root.join(path).exists() {
            // A sparse checkout leaves out files with `--skip-worktree`.
            tag == b"h"
        } else {
            let is_plain_file = mode.starts_with(b"100");
            let now = output(root, &["hash-object", "--", &path.to_string_lossy()]);
            is_plain_file && now.is_ok_and(|now| now.trim_ascii() != object)
        };
        if is_edited {
            edited.push(path.to_owned());
        }
    }
    edited
}

/// A hash of when each tracked file was last written. It shows an edit even after that has been undone.
pub fn hash_of_write_times(root: &Path) -> String {
    let stamp = |path: &PathBuf| {
        let about = root
            .join(path)
            .symlink_metadata()
            .ok()
            .filter(|about| !about.is_dir())?;
        Some((about.ino(), about.size(), about.mtime(), about.mtime_nsec()))
    };
    hash(&Vec::from_iter(tracked(root, &[":/"]).iter().map(stamp)))
}

/// The top of the repository that holds `root`.
pub fn top_level(root: &Path) -> Option<&Path> {
    root.ancestors().find(|folder| folder.join(".git").exists())
}

/// A file that git neither tracks nor ignores, if there is one. A test could read it.
pub fn untracked(root: &Path) -> Option<String> {
    let args = [
        "ls-files",
        "-z",
        "--others",
        "--exclude-standard",
        "--directory",
        "--no-empty-directory",
        ":/",
    ];
    // Python writes these as it imports, and reads one only beside its source.
    paths(root, &args)
        .iter()
        .find(|path| !path.ends_with("__pycache__"))
        .map(|path| path.display().to_string())
}

/// The paths under `root` that differ between the work tree and its merge base with `base`.
pub fn changed(root: &Path, base: &str) -> Result<Vec<String>> {
    output(root, &["--version"]).or_machine(|| "run git")?;
    // Where git refuses the repository, `diff` would compare two files instead, and complain about those.
    output(root, &["rev-parse", "--git-dir"])
        .map_err(|cause| Diagnostic::new(format!("--base needs git: {cause}")))?;
    let args = [
        "diff",
        "--name-only",
        "--no-renames",
        "--relative",
        "-z",
        "--merge-base",
        "--end-of-options",
        base,
        "--",
    ];
    let differing = output(root, &args).map_err(|cause| {
        let error = Diagnostic::new(format!(
            "--base {base}: {}",
            cause.to_string().lines().next().unwrap_or_default()
        ));
        error.help("fetch that branch, with enough history to reach the merge base")
    })?;
    // A new file is a change before it is added, too.
    let new = output(root, &["ls-files", "--others", "--exclude-standard", "-z"])
        .or_machine(|| "run git")?;
    let paths = [differing, new].concat();
    let paths = String::from_utf8_lossy(&paths);
    Ok(paths
        .split_terminator('\0')
        .filter(|path| !path.contains("__pycache__/"))
        .map(str::to_owned)
        .collect())
}

/// The tracked files of the whole repository that match one of these pathspecs.
pub fn tracked(root: &Path, patterns: &[&str]) -> Vec<PathBuf> {
    paths(
        root,
        &[&["ls-files", "-z", "--recurse-submodules"], patterns].concat(),
    )
}

/// What git ignores in the whole repository. A folder that is ignored as a whole stands for its files.
pub fn ignored(root: &Path) -> Vec<PathBuf> {
    paths(
        root,
        &[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
            ":/",
        ],
    )
}

fn untracked_sources(root: &Path) -> Vec<PathBuf> {
    paths(
        root,
        &[
            &["ls-files", "-z", "--others", "--exclude-standard"],
            &SOURCE_FILES[..],
        ]
        .concat(),
    )
}

/// For a command that prints paths with `-z`.
fn paths(root: &Path, args: &[&str]) -> Vec<PathBuf> {
    split_paths(&output(root, args).unwrap_or_default())
}

fn output(root: &Path, args: &[&str]) -> Result<Vec<u8>, GitError> {
    let mut git = Git::in_folder(root).args(["--no-optional-locks"]);
    // git refuses a repository of another user, as root meets in a container, because its settings can run commands.
    // The owner of the project is trusted with that already: ci-run runs the project's tests.
    let owner = |path: &Path| path.metadata().map(|metadata| metadata.uid()).ok();
    if let Some(top) = top_level(root).filter(|top| owner(&top.join(".git")) == owner(root)) {
        git = git.config("safe.directory", top);
    }
    git.args(args).run()
}
