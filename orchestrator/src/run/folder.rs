//! The folder that a run writes to.

use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::error::{Diagnostic, Error, OrMachine, Result};
use crate::files::shown;
use crate::journal::file::part_number;
use crate::project::Project;
use crate::streams::say;

/// A link in the state folder to the folder of the last run.
const LATEST: &str = "latest";
const LATEST_PIPELINE: &str = "latest-pipeline";
const KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

/// `out`, or a new folder in the project's state folder. An earlier report in it is removed at once, so that it
/// cannot pass for this run's.
pub fn choose(project: &Project, out: Option<&Path>) -> Result<PathBuf> {
    if let Some(out) = out {
        if out.exists() && !out.is_dir() {
            return Err(Error::input(format!("--out {} is a file, and must be a folder", out.display())));
        }
        for name in ["report.json", "junit.xml", "report.html"] {
            std::fs::remove_file(out.join(name)).ok();
        }
        return Ok(out.to_owned());
    }
    let name = format!("{}-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), std::process::id());
    let advise = |error: Error| Error::Machine(format!("{}; give --out, or set CI_RUN_STATE_DIR", error.message()));
    let folder = project.state_dir().map_err(advise)?.join("runs").join(name);
    Ok(shown(&folder, &std::env::current_dir().unwrap_or_default()).into())
}

/// Removes the old ones of the folders that [`choose`] made.
pub fn prune(state: &Path) {
    let is_old = |run: &DirEntry| Some(run.metadata().ok()?.modified().ok()?.elapsed().ok()? > KEPT);
    let is_ours = |run: &DirEntry| {
        ["plan.json", "report.json", "pipeline.json"].iter().any(|name| run.path().join(name).exists())
    };
    for run in state.join("runs").read_dir().into_iter().flatten().flatten() {
        if is_old(&run) == Some(true) && is_ours(&run) {
            std::fs::remove_dir_all(run.path()).ok();
        }
    }
}

pub fn create(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder).or_machine(|| format!("create {}", folder.display()))
}

/// For a pipeline's results. In the checkout they would make it unclean, and end all reuse.
pub fn create_ignored(folder: &Path) -> Result<()> {
    if folder.exists() {
        return Ok(());
    }
    create(folder)?;
    std::fs::write(folder.join(".gitignore"), "*\n").or_machine(|| format!("write in {}", folder.display()))
}

pub fn make_latest(project: &Project, folder: &Path) {
    link(project, LATEST, folder);
}

pub fn make_latest_pipeline(project: &Project, folder: &Path) {
    link(project, LATEST_PIPELINE, folder);
}

fn link(project: &Project, name: &str, folder: &Path) {
    // A checkout may be read-only, and then only `latest` is lost.
    if let (Ok(state), Ok(target)) = (project.state_dir(), folder.canonicalize()) {
        let draft = state.join(format!("{name}.{}", std::process::id()));
        std::os::unix::fs::symlink(target, &draft).and_then(|()| std::fs::rename(&draft, state.join(name))).ok();
    }
}

/// Removes what an earlier run left of these parts. A folder without a journal is not ours to remove.
pub fn clear_parts(folder: &Path, replaced: impl Fn(usize) -> bool) -> Result<()> {
    let children = folder.read_dir().or_machine(|| format!("read {}", folder.display()))?;
    for part in children.flatten().map(|child| child.path()).filter(|path| part_number(path).is_some_and(&replaced)) {
        if part.join("journal.jsonl").exists() {
            std::fs::remove_dir_all(&part).or_machine(|| format!("remove {}", part.display()))?;
        } else if std::fs::remove_dir(&part).is_err() {
            let error = Diagnostic::new(format!("{} is in the way, and ci-run did not write it", part.display()));
            return Err(error.help("choose another --out").into());
        }
    }
    Ok(())
}

/// The folder of an earlier run; the word `latest` is the last one of this project.
pub fn earlier(project: &Project, given: &Path) -> Result<PathBuf> {
    follow(project, given, LATEST, "run")
}

pub fn earlier_pipeline(project: &Project, given: &Path) -> Result<PathBuf> {
    follow(project, given, LATEST_PIPELINE, "pipeline")
}

/// As [`earlier`], where a pipeline will do too.
pub fn earlier_run_or_pipeline(project: &Project, given: &Path) -> Result<PathBuf> {
    let made = |link| project.state_dir().ok()?.join(link).symlink_metadata().ok()?.modified().ok();
    let is_pipeline = given == Path::new(LATEST) && made(LATEST_PIPELINE) > made(LATEST);
    if is_pipeline { earlier_pipeline(project, given) } else { earlier(project, given) }
}

fn follow(project: &Project, given: &Path, link: &str, what: &str) -> Result<PathBuf> {
    if given != Path::new(LATEST) {
        return Ok(given.to_owned());
    }
    let found = project.state_dir()?.join(link).canonicalize();
    let folder = found.map_err(|_| Error::input(format!("there is no `latest` {what} here yet")))?;
    say(&format!("the latest {what} is {}", shown(&folder, &project.root)));
    Ok(folder)
}
