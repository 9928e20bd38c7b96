//! Checks whether a pipeline may be resumed. Its kept results and its new ones must come from the
//! same code.

use std::collections::BTreeSet;
use std::path::Path;

use super::passes;
use super::request::Request;
use crate::error::{Diagnostic, Error, Result};
use crate::host::streams::eprint_line;
use crate::host::text::one_line;
use crate::project::Project;
use crate::project::disk::git;
use crate::results::pipeline::{ExecutorKind, Pipeline};

/// How many changed files an error message lists.
const MAX_FILES_LISTED: usize = 5;

/// A pipeline cannot change its executor, which alone can find and cancel the jobs that are left.
pub fn require_same_executor(request: &Request, pipeline: &Pipeline) -> Result<()> {
    let executor = pipeline.settings.executor;
    if !request.names_executor || request.executor == executor {
        return Ok(());
    }
    let place = match executor {
        ExecutorKind::Local => "locally",
        ExecutorKind::Slurm => "on Slurm",
    };
    let message = format!("--resume: that pipeline runs {place}, and cannot change its executor");
    let help = "leave out --executor, or start a new pipeline, which reuses this one's passes";
    Err(Diagnostic::new(message).help(help).into())
}

/// Refuses to resume if the commit, the files or the installed packages have changed.
///
/// New untracked files are tolerated, since the pipeline's own tests may have written them. They
/// make the pipeline dirty.
pub fn require_same_code(project: &Project, pipeline: &mut Pipeline) -> Result<()> {
    let root = &project.root;
    let current_commit = git::checkout(root).map(|checkout| checkout.commit);
    if current_commit != pipeline.commit {
        return Err(Error::input(
            "--resume: the checkout is at another commit than that pipeline ran",
        ));
    }
    require_same_files(root, pipeline)?;
    require_same_packages(project, pipeline)?;

    if let Some(path) = git::first_untracked_path(root)
        && !pipeline.dirty
    {
        eprint_line(&format!(
            "these results are not the commit's: git neither tracks nor ignores {}",
            one_line(&path)
        ));
        pipeline.dirty = true;
    }
    Ok(())
}

fn require_same_files(root: &Path, pipeline: &Pipeline) -> Result<()> {
    let Some(hash_at_start) = &pipeline.changes_hash else {
        return Ok(());
    };
    if *hash_at_start == git::hash_of_changes(root)
        || *hash_at_start == git::hash_of_tracked_changes(root)
    {
        return Ok(());
    }

    let files: Vec<String> = git::dirty_files(root)
        .iter()
        .take(MAX_FILES_LISTED)
        .map(|file| file.display().to_string())
        .collect();
    let hint = if files.is_empty() {
        "it is clean now".to_owned()
    } else {
        format!("see {}", files.join(", "))
    };
    Err(cannot_resume(&format!(
        "files of the checkout have changed since that pipeline began: {hint}"
    )))
}

fn require_same_packages(project: &Project, pipeline: &Pipeline) -> Result<()> {
    let unknown = passes::unknown_installation(pipeline);
    // Each check starts an interpreter, and most stages use the same packages.
    let mut checked = BTreeSet::new();
    for (stage, details) in &pipeline.details {
        let installed = &details.installed;
        let is_known = !installed.is_empty() && installed.values().all(|hash| *hash != unknown);
        if !is_known || !checked.insert(installed) {
            continue;
        }
        if passes::packages_have_changed(project, pipeline, stage)? {
            return Err(cannot_resume(&format!(
                "the packages that {stage} uses have changed since that pipeline began"
            )));
        }
    }
    Ok(())
}

fn cannot_resume(cause: &str) -> Error {
    Diagnostic::new(format!("--resume: {cause}"))
        .help("undo the changes, or start a new pipeline")
        .into()
}
