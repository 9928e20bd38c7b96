//! The folder that a run writes to.

use std::fs::DirEntry;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::error::{Diagnostic, Error, OrMachine, Result};
use crate::files::shown;
use crate::journal::file::{FILE_NAME as JOURNAL, part_number};
use crate::plan::format::part_name;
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

/// Removes what an earlier run left of these parts.
pub fn clear_parts(folder: &Path, replaced: impl Fn(usize) -> bool) -> Result<()> {
    let children = folder.read_dir().or_machine(|| format!("read {}", folder.display()))?;
    for part in children.flatten().map(|child| child.path()).filter(|path| part_number(path).is_some_and(&replaced)) {
        refuse_foreign(&part)?;
        std::fs::remove_dir_all(&part).or_machine(|| format!("remove {}", part.display()))?;
    }
    Ok(())
}

/// A folder that holds something, but no journal, is not ours to remove.
fn refuse_foreign(part: &Path) -> Result<()> {
    let is_empty = part.read_dir().is_ok_and(|mut children| children.next().is_none());
    if is_empty || part.join(JOURNAL).exists() {
        return Ok(());
    }
    let error = Diagnostic::new(format!("{} is in the way, and ci-run did not write it", part.display()));
    Err(error.help("choose another --out").into())
}

/// Folders for parts whose workers start before the command is known to be good. Earlier results in their place are
/// set aside, and come back if this is dropped.
pub struct Reservation {
    out: PathBuf,
    made_out: bool,
    parts: Vec<usize>,
    set_aside: Option<TempDir>,
}

impl Reservation {
    pub fn new(out: &Path) -> Result<Self> {
        let made_out = !out.exists();
        create(out)?;
        let out = out.canonicalize().or_machine(|| format!("find {}", out.display()))?;
        Ok(Self { out, made_out, parts: Vec::new(), set_aside: None })
    }

    /// Returns the part's folder, which is absolute.
    pub fn make_part(&mut self, part: usize) -> Result<PathBuf> {
        let folder = self.out.join(part_name(part));
        let writing = || format!("write in {}", self.out.display());
        if folder.exists() {
            refuse_foreign(&folder)?;
            let set_aside = match self.set_aside.take() {
                Some(set_aside) => set_aside,
                None => TempDir::with_prefix_in(".earlier-", &self.out).or_machine(writing)?,
            };
            let place = self.set_aside.insert(set_aside).path().join(part_name(part));
            std::fs::rename(&folder, place).or_machine(writing)?;
        }
        self.parts.push(part);
        // The journal marks the folder as ours, should this run be killed.
        std::fs::create_dir(&folder).and_then(|()| std::fs::write(folder.join(JOURNAL), "")).or_machine(writing)?;
        Ok(folder)
    }

    /// Removes the earlier results, and the new folders of the parts that did not keep their worker.
    pub fn commit(mut self, is_kept: impl Fn(usize) -> bool) -> Result<()> {
        let parts = std::mem::take(&mut self.parts);
        self.made_out = false;
        clear_parts(&self.out, |part| parts.contains(&part) && !is_kept(part))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        for name in self.parts.iter().map(|&part| part_name(part)) {
            std::fs::remove_dir_all(self.out.join(&name)).ok();
            if let Some(set_aside) = &self.set_aside {
                std::fs::rename(set_aside.path().join(&name), self.out.join(&name)).ok();
            }
        }
        if self.made_out {
            std::fs::remove_dir(&self.out).ok();
        }
    }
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
