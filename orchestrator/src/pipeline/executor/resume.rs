//! Whether a pipeline may go on. The results that it keeps and those still to come must be of the same code.

use std::collections::BTreeSet;

use super::passes;
use crate::error::{Diagnostic, Error, Result};
use crate::host::streams::say;
use crate::project::Project;
use crate::project::disk::git;
use crate::results::pipeline::Pipeline;
use crate::results::report::one_line;

const MOST_FILES_NAMED: usize = 5;

/// New files may be what the pipeline's own tests wrote, so with those it goes on, but as dirty.
pub fn require_same_code(project: &Project, pipeline: &mut Pipeline) -> Result<()> {
    let root = &project.root;
    if git::checkout(root).map(|now| now.commit) != pipeline.commit {
        return Err(Error::input(
            "--resume: the checkout is at another commit than that pipeline ran",
        ));
    }
    let is_unchanged = |then: &String| {
        *then == git::hash_of_changes(root) || *then == git::hash_of_tracked_changes(root)
    };
    if !pipeline.changes.as_ref().is_none_or(is_unchanged) {
        let files: Vec<_> = git::dirty_files(root)
            .iter()
            .map(|file| file.display().to_string())
            .collect();
        let now = match files.len() {
            0 => "it is clean now".to_owned(),
            count => format!("see {}", files[..count.min(MOST_FILES_NAMED)].join(", ")),
        };
        return Err(refusal(&format!(
            "files of the checkout have changed since that pipeline began: {now}"
        )));
    }
    require_same_packages(project, pipeline)?;
    if let Some(path) = git::untracked(root).filter(|_| !pipeline.dirty) {
        say(&format!(
            "these results are not the commit's: git neither tracks nor ignores {}",
            one_line(&path)
        ));
        pipeline.dirty = true;
    }
    Ok(())
}

fn require_same_packages(project: &Project, pipeline: &Pipeline) -> Result<()> {
    // Each answer costs the start of an interpreter, and most stages have the same.
    let mut compared = BTreeSet::new();
    for (stage, row) in &pipeline.details {
        let is_known = !row.installed.is_empty()
            && row
                .installed
                .values()
                .all(|one| !one.contains(&pipeline.id));
        if is_known
            && compared.insert(&row.installed)
            && passes::has_other_packages(project, pipeline, stage)?
        {
            return Err(refusal(&format!(
                "the packages that {stage} uses have changed since that pipeline began"
            )));
        }
    }
    Ok(())
}

fn refusal(cause: &str) -> Error {
    Diagnostic::new(format!("--resume: {cause}"))
        .help("undo the changes, or start a new pipeline")
        .into()
}
