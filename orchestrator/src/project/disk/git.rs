//! Asks git about the checkout that holds a project: its commit, and how it differs from that.
//!
//! In the pathspecs here, `:/` means the top of the repository, which may lie above the project.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::error::{Diagnostic, OrMachineFault, Result};
use crate::host::git::{Git, GitError, split_paths};
use crate::host::hash::hash;
use crate::project::changes::ChangedFiles;
use crate::project::syntax::path_globs::resolve;

/// Pathspecs for the files that change what tests do even if git does not track them. Other
/// untracked files are mostly output that tests wrote.
const SOURCE_FILES: [&str; 6] = [
    ":/*.py",
    ":/*.rs",
    ":/*pytest.ini",
    ":/*tox.ini",
    ":/*setup.cfg",
    ":/*.toml",
];

/// Makes git report edits in every submodule, even one with a setting such as `ignore = dirty`.
const ALL_SUBMODULES: &str = "--ignore-submodules=untracked";

/// The state of a git checkout at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    pub commit: String,
    /// Whether tracked files differ from the commit, or there are source files that git neither
    /// tracks nor ignores.
    pub dirty: bool,
    /// A hash of the changes to tracked files, if there are any.
    pub edits_hash: Option<String>,
}

/// Returns `None` outside a repository, before its first commit, and if git cannot be run.
pub fn checkout(root: &Path) -> Option<Checkout> {
    let args = [
        "status",
        "--porcelain=v2",
        "--branch",
        "--untracked-files=no",
        ALL_SUBMODULES,
    ];
    let status = run_git(root, &args).ok()?;
    let status = String::from_utf8_lossy(&status);
    let commit = status
        .lines()
        .find_map(|line| line.strip_prefix("# branch.oid "))?;
    if commit == "(initial)" {
        return None;
    }
    // Header lines start with `#`, and each other line is a changed file.
    let reports_edits = status.lines().any(|line| !line.starts_with('#'));
    let has_edits = reports_edits || !hidden_edits(root).is_empty();
    Some(Checkout {
        commit: commit.to_owned(),
        dirty: has_edits || !untracked_sources(root).is_empty(),
        edits_hash: has_edits.then(|| hash_of_tracked_changes(root)),
    })
}

/// A hash of how the checkout differs from its commit, including untracked source files.
pub fn hash_of_changes(root: &Path) -> String {
    hash_of_diff_and_files(root, untracked_sources(root))
}

/// The value that [`hash_of_changes`] would have if there were no untracked files.
pub fn hash_of_tracked_changes(root: &Path) -> String {
    hash_of_diff_and_files(root, Vec::new())
}

/// Hashes the output of `git diff`, and the content of the files that a diff does not show.
fn hash_of_diff_and_files(root: &Path, untracked_files: Vec<PathBuf>) -> String {
    let files = [untracked_files, hidden_edits(root)].concat();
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
    let diff = run_git(root, &args).ok();

    // The hash is stored, so the shape and the order of these tuples must not change.
    let mut contents = Vec::new();
    for path in files {
        let content = std::fs::read(root.join(&path)).ok();
        contents.push((content, path.into_os_string()));
    }
    hash(&(diff, contents))
}

/// The files that make the checkout dirty.
pub fn dirty_files(root: &Path) -> Vec<PathBuf> {
    let args = ["diff", "--name-only", "-z", ALL_SUBMODULES, "HEAD", "--"];
    let edited_files = list_paths(root, &args);
    [edited_files, hidden_edits(root), untracked_sources(root)].concat()
}

/// Edited files that `git status` does not report, because they are marked `--assume-unchanged` or
/// `--skip-worktree`.
fn hidden_edits(root: &Path) -> Vec<PathBuf> {
    let listing = run_git(root, &["ls-files", "-z", "-v", "--stage", ":/"]).unwrap_or_default();
    listing
        .split(|&byte| byte == 0)
        .filter_map(MarkedFile::parse)
        .filter(|file| file.is_edited(root))
        .map(|file| file.path.to_owned())
        .collect()
}

/// A file in git's index that is marked `--assume-unchanged`, `--skip-worktree`, or both.
struct MarkedFile<'l> {
    path: &'l Path,
    has_skip_worktree: bool,
    /// False for a symlink or a submodule.
    is_regular_file: bool,
    /// The id of the content that the index holds.
    object_id: &'l [u8],
}

impl<'l> MarkedFile<'l> {
    /// Parses an entry of `git ls-files -v --stage`, which is `TAG MODE OBJECT STAGE<tab>PATH`.
    /// Returns `None` for a file without either mark.
    fn parse(entry: &'l [u8]) -> Option<Self> {
        // The letter S means `--skip-worktree`, and lower case means `--assume-unchanged`.
        if !matches!(entry.first(), Some(b'h' | b's' | b'S')) {
            return None;
        }
        let fields: Vec<_> = entry.splitn(5, |byte| b" \t".contains(byte)).collect();
        let [tag, mode, object_id, _stage, path] = fields[..] else {
            return None;
        };
        Some(Self {
            path: Path::new(OsStr::from_bytes(path)),
            has_skip_worktree: tag != b"h",
            is_regular_file: mode.starts_with(b"100"),
            object_id,
        })
    }

    fn is_edited(&self, root: &Path) -> bool {
        if !root.join(self.path).exists() {
            // A sparse checkout marks the files that it leaves out with `--skip-worktree`.
            return !self.has_skip_worktree;
        }
        if !self.is_regular_file {
            return false;
        }
        let current_id = run_git(root, &["hash-object", "--", &self.path.to_string_lossy()]);
        current_id.is_ok_and(|id| id.trim_ascii() != self.object_id)
    }
}

/// A hash of the inode, size and modification time of each tracked file. It reveals an edit even
/// after that edit has been reverted.
pub fn hash_of_write_times(root: &Path) -> String {
    let mut stamps = Vec::new();
    for path in tracked_files(root, &[":/"]) {
        let stamp = match root.join(path).symlink_metadata() {
            Ok(file) if !file.is_dir() => {
                Some((file.ino(), file.size(), file.mtime(), file.mtime_nsec()))
            }
            _ => None,
        };
        stamps.push(stamp);
    }
    hash(&stamps)
}

/// The top folder of the repository that holds `root`.
pub fn top_level(root: &Path) -> Option<&Path> {
    root.ancestors().find(|folder| folder.join(".git").exists())
}

/// A path of any kind that git neither tracks nor ignores, if there is one. A test could read it.
pub fn first_untracked_path(root: &Path) -> Option<String> {
    let args = [
        "ls-files",
        "-z",
        "--others",
        "--exclude-standard",
        "--directory",
        "--no-empty-directory",
        ":/",
    ];
    // `__pycache__` is harmless: Python writes it on import, and uses a file in it only if the
    // source file exists too.
    list_paths(root, &args)
        .iter()
        .find(|path| !path.ends_with("__pycache__"))
        .map(|path| path.display().to_string())
}

/// The files of the whole repository that differ between the work tree and its merge base with
/// `base`. A renamed file is listed under both names, since either may concern a stage.
pub fn changed_files(root: &Path, base: &str) -> Result<ChangedFiles> {
    run_git(root, &["--version"]).or_machine_fault(|| "run git")?;
    let prefix = run_git(root, &["rev-parse", "--show-prefix"])
        .map_err(|cause| Diagnostic::new(format!("--base needs git: {cause}")))?;
    let prefix = String::from_utf8_lossy(&prefix);
    let project_folder = prefix.trim_end_matches('\n').to_owned();

    let mut listing = Vec::new();
    for commit in merge_bases(root, base)? {
        let diff_args = [
            "diff",
            "--name-only",
            "--no-renames",
            "--no-relative",
            ALL_SUBMODULES,
            "-z",
            &commit,
            "--",
        ];
        listing.extend(run_git(root, &diff_args).or_machine_fault(|| "run git")?);
    }
    // A new file counts as a change even before `git add`.
    let untracked_args = [
        "ls-files",
        "--others",
        "--exclude-standard",
        "--full-name",
        "-z",
        ":/",
    ];
    listing.extend(run_git(root, &untracked_args).or_machine_fault(|| "run git")?);

    let mut paths: Vec<String> = String::from_utf8_lossy(&listing)
        .split_terminator('\0')
        .filter(|path| !path.contains("__pycache__/"))
        .map(str::to_owned)
        .collect();
    let hidden_files = hidden_edits(root).into_iter();
    paths.extend(hidden_files.filter_map(|file| resolve(&project_folder, &file.to_string_lossy())));
    Ok(ChangedFiles {
        project_folder,
        paths,
    })
}

/// Branches that were merged into each other have several merge bases.
pub fn merge_bases(root: &Path, base: &str) -> Result<Vec<String>> {
    let args = ["merge-base", "--all", "--end-of-options", base, "HEAD"];
    let listing = run_git(root, &args).map_err(|cause| unusable_base(root, base, &cause))?;
    let listing = String::from_utf8_lossy(&listing);
    Ok(listing.lines().map(str::to_owned).collect())
}

fn unusable_base(root: &Path, base: &str, cause: &GitError) -> Diagnostic {
    let cause = cause.to_string();
    // git prints nothing if the two commits have no common ancestor.
    let first_line = cause.lines().next().unwrap_or("no merge base with HEAD");
    let is_shallow = run_git(root, &["rev-parse", "--is-shallow-repository"])
        .is_ok_and(|answer| answer.starts_with(b"true"));
    let help = if is_shallow {
        "this clone is shallow: run `git fetch --unshallow`, and fetch that branch"
    } else {
        "fetch that branch, with enough history to reach the merge base"
    };
    Diagnostic::new(format!("--base {base}: {first_line}")).help(help)
}

/// The tracked files that match one of these pathspecs, including those in submodules.
pub fn tracked_files(root: &Path, pathspecs: &[&str]) -> Vec<PathBuf> {
    let mut args = vec!["ls-files", "-z", "--recurse-submodules"];
    args.extend(pathspecs);
    list_paths(root, &args)
}

/// The paths that git ignores in the whole repository. A folder that is ignored entirely is listed
/// in place of its files.
pub fn ignored_paths(root: &Path) -> Vec<PathBuf> {
    let args = [
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
        ":/",
    ];
    list_paths(root, &args)
}

fn untracked_sources(root: &Path) -> Vec<PathBuf> {
    let mut args = vec!["ls-files", "-z", "--others", "--exclude-standard"];
    args.extend(SOURCE_FILES);
    list_paths(root, &args)
}

/// Runs a git command that prints paths with `-z`. A command that fails lists nothing.
pub(super) fn list_paths(root: &Path, args: &[&str]) -> Vec<PathBuf> {
    split_paths(&run_git(root, args).unwrap_or_default())
}

/// Returns git's stdout.
pub(super) fn run_git(root: &Path, args: &[&str]) -> Result<Vec<u8>, GitError> {
    let mut git = Git::in_folder(root).args(["--no-optional-locks"]);
    // git refuses another user's repository, because its settings can run commands. That is common
    // for root in a container. The project's owner is already trusted to run commands, since ci-run
    // runs the project's tests.
    if let Some(top) = top_level(root)
        && owner(&top.join(".git")) == owner(root)
    {
        git = git.config("safe.directory", top);
    }
    git.args(args).run()
}

fn owner(path: &Path) -> Option<u32> {
    path.metadata().ok().map(|metadata| metadata.uid())
}
