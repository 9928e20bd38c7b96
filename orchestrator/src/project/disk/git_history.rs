//! Reads a repository's earlier commits, and checks them out elsewhere without touching it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::git::{list_paths, merge_bases, run_git, top_level};
use crate::error::{Diagnostic, OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::git::{Git, GitError};
use crate::host::text::decode;
use crate::project::changes::Commit;

/// Without `--base`, the first of these that exists is the base branch.
const USUAL_BASES: [&str; 5] = [
    "origin/HEAD",
    "origin/main",
    "origin/master",
    "main",
    "master",
];

/// The commit at which the checkout branched off `base`, or off the usual main branch.
pub fn merge_base(root: &Path, base: Option<&str>) -> Result<String> {
    if top_level(root).is_none() {
        let error = Diagnostic::new("triage compares commits, and this is no git checkout");
        return Err(error.help("run it in a clone of the repository").into());
    }
    let exists = |name: &&str| run_git(root, &["rev-parse", "--verify", "--quiet", name]).is_ok();
    let Some(base) = base.or_else(|| USUAL_BASES.into_iter().find(exists)) else {
        let error = Diagnostic::new("this checkout has no branch main or master");
        return Err(error.help("name the base branch with --base").into());
    };
    Ok(merge_bases(root, base)?
        .into_iter()
        .next()
        .unwrap_or_default())
}

/// The files that differ between the commit and the work tree, from the top of the repository.
/// A submodule is one path.
pub fn files_changed_since(top: &Path, commit: &str) -> BTreeSet<PathBuf> {
    let edited = ["diff", "--name-only", "--no-renames", "-z", commit, "--"];
    let untracked = ["ls-files", "--others", "--exclude-standard", "-z"];
    let mut files = BTreeSet::from_iter(list_paths(top, &edited));
    files.extend(list_paths(top, &untracked));
    files.retain(|file| !file.iter().any(|name| name == "__pycache__"));
    files
}

/// Whether a tracked file holds this word.
pub fn is_mentioned(root: &Path, word: &str) -> bool {
    run_git(
        root,
        &[
            "grep",
            "--quiet",
            "-I",
            "--word-regexp",
            "--fixed-strings",
            "-e",
            word,
            ":/",
        ],
    )
    .is_ok()
}

/// The text that a file had at a commit, if git has both.
pub fn text_at(commit: &str, file: &Path) -> Option<String> {
    let file = file.canonicalize().ok()?;
    let object = format!("{commit}:./{}", file.file_name()?.to_str()?);
    let bytes = run_git(
        file.parent()?,
        &["cat-file", "blob", "--end-of-options", &object],
    )
    .ok()?;
    Some(decode(&bytes).text.into_owned())
}

/// The commits that these arguments of `git log` choose. Each comes before its parents.
pub fn commits(top: &Path, choice: &[&str]) -> Result<Vec<Commit>> {
    let mut args = vec![
        "log",
        "--topo-order",
        "--no-show-signature",
        "--format=%x01%H %P%x00%s",
        "--name-only",
        "--no-renames",
        "--diff-merges=first-parent",
        "-z",
    ];
    args.extend(choice);
    args.push("--");
    let listing = run_git(top, &args).or_machine_fault(|| "list the commits")?;
    let listing = String::from_utf8_lossy(&listing);
    Ok(listing.split('\x01').filter_map(parse_commit).collect())
}

fn parse_commit(text: &str) -> Option<Commit> {
    let mut fields = text.split('\0');
    let mut ids = fields.next()?.split_whitespace().map(str::to_owned);
    Some(Commit {
        id: ids.next()?,
        parents: ids.collect(),
        subject: fields.next()?.to_owned(),
        files: fields
            .map(|file| file.trim_start_matches('\n'))
            .filter(|file| !file.is_empty())
            .map(PathBuf::from)
            .collect(),
    })
}

/// Makes a repository in `destination` that borrows the objects of the one in `top`, and checks
/// `commit` out there, with those of its submodules that `top` has.
///
/// A linked worktree would be simpler, but a killed run would leave it in the user's repository.
pub fn check_out_elsewhere(top: &Path, commit: &str, destination: &Path) -> Result<()> {
    let doing = || format!("check out {commit}");
    let git_folder = common_git_folder(top).or_machine_fault(doing)?;
    // A partial clone fetches the files of a commit only when they are first compared.
    run_git(top, &["diff", "--shortstat", "--no-ext-diff", commit, "--"]).or_log("fetch old files");
    borrow_objects(top, &git_folder, destination).or_machine_fault(doing)?;
    git_in(destination)
        .config("lfs.storage", git_folder.join("lfs"))
        .config("lfs.skipdownloaderrors", "true")
        .args(["checkout", "--quiet", "--detach", commit])
        .run()
        .or_machine_fault(doing)?;

    let index = git_in(destination)
        .args(["ls-files", "--stage", "-z"])
        .run();
    for entry in index.or_machine_fault(doing)?.split(|&byte| byte == 0) {
        let fields: Vec<_> = entry.splitn(4, |byte| b" \t".contains(byte)).collect();
        if let [b"160000", id, _stage, path] = fields[..] {
            let path = OsStr::from_bytes(path);
            if top.join(path).join(".git").exists() {
                let id = String::from_utf8_lossy(id);
                check_out_elsewhere(&top.join(path), &id, &destination.join(path))?;
            }
        }
    }
    Ok(())
}

fn common_git_folder(top: &Path) -> Result<PathBuf, GitError> {
    let printed = run_git(top, &["rev-parse", "--git-common-dir"])?;
    Ok(top.join(OsStr::from_bytes(printed.trim_ascii_end())))
}

fn borrow_objects(
    top: &Path,
    git_folder: &Path,
    destination: &Path,
) -> Result<(), Box<dyn std::error::Error>> {
    fs::create_dir_all(destination)?;
    git_in(destination)
        .args(["init", "--quiet", "--template="])
        .run()?;
    let own_folder = destination.join(".git");
    let objects = git_folder.join("objects");
    fs::write(
        own_folder.join("objects/info/alternates"),
        objects.as_os_str().as_bytes(),
    )?;
    if git_folder.join("shallow").exists() {
        fs::copy(git_folder.join("shallow"), own_folder.join("shallow"))?;
    }
    // Builds often take their version from the tags.
    let tags = run_git(top, &["show-ref", "--tags"]).unwrap_or_default();
    fs::write(own_folder.join("packed-refs"), tags)?;
    Ok(())
}

fn git_in(folder: &Path) -> Git {
    Git::in_folder(folder)
        .without_ambient_repository()
        .config("core.hooksPath", "/dev/null")
}
