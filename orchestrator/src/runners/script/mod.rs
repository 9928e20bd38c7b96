//! The worker for script suites: each file is one test, and runs as `python FILE` with `observer/` watching.

mod tally;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::Path;

use super::ending::Ending;
use super::native::{Control, child};
use super::protocol::{Collected, Done, Order, Reply, STACK_SIGNAL, Start};
use super::runner::{Launch, Runner};
use crate::error::Result;
use crate::host::binary;
use crate::project::Project;
use crate::project::disk::script_files::script_files;
use crate::project::python::entry_point::rules::RULES_JSON;
use tally::Tally;

/// The first argument that makes this binary such a worker. The interpreter and the `registered` globs follow.
const WORKER: &str = "__script";

const OBSERVER: [(&str, &str); 11] = [
    (
        "sitecustomize.py",
        include_str!("observer/sitecustomize.py"),
    ),
    (
        "ci_run_script/__init__.py",
        include_str!("observer/ci_run_script/__init__.py"),
    ),
    (
        "ci_run_script/early_exit.py",
        include_str!("observer/ci_run_script/early_exit.py"),
    ),
    (
        "ci_run_script/exits.py",
        include_str!("observer/ci_run_script/exits.py"),
    ),
    (
        "ci_run_script/frameworks.py",
        include_str!("observer/ci_run_script/frameworks.py"),
    ),
    (
        "ci_run_script/notes.py",
        include_str!("observer/ci_run_script/notes.py"),
    ),
    ("ci_run_script/rules.json", RULES_JSON),
    (
        "ci_run_script/rules.py",
        include_str!("observer/ci_run_script/rules.py"),
    ),
    (
        "ci_run_script/syntax.py",
        include_str!("observer/ci_run_script/syntax.py"),
    ),
    (
        "ci_run_script/tracer.py",
        include_str!("observer/ci_run_script/tracer.py"),
    ),
    (
        "ci_run_script/work_signs.py",
        include_str!("observer/ci_run_script/work_signs.py"),
    ),
];

pub struct Script;

impl Runner for Script {
    fn name(&self) -> &'static str {
        "script"
    }

    fn command(&self, launch: &Launch) -> Result<Vec<OsString>> {
        let mut argv = vec![
            binary::FOR_CHILDREN.into(),
            WORKER.into(),
            launch.python.into(),
        ];
        argv.extend(launch.registered.iter().map(OsString::from));
        Ok(argv)
    }

    fn serve(&self, mode: &str) -> Option<io::Result<()>> {
        (mode == WORKER).then(serve)
    }

    fn find_test_files(&self, project: &Project, suite: &str, folder: Option<&str>) -> Vec<String> {
        let globs = &project.config.suites[suite].registered;
        script_files(&project.in_suite(suite, "."), folder.unwrap_or("."), globs)
    }

    fn runs_whole_files(&self) -> bool {
        true
    }
}

struct Suite {
    start: Start,
    python: OsString,
    /// Holds the observer, and the notes that it takes.
    folder: tempfile::TempDir,
}

fn serve() -> io::Result<()> {
    let Some((mut control, start)) = Control::open()? else {
        return Ok(());
    };
    let mut words = std::env::args_os().skip(2);
    let python = words.next().unwrap_or_default();
    let globs: Vec<_> = words
        .map(|glob| glob.to_string_lossy().into_owned())
        .collect();
    let files = find(&start.paths, &globs);
    let suite = Suite::new(start, python)?;
    control.send(&suite.collect(files))?;
    while let Order::Run { test, .. } = control.receive()? {
        control.send(&Reply::Done(suite.run(&test)))?;
    }
    Ok(())
}

/// A file that is named is a test, whatever it is called.
fn find(paths: &[String], globs: &[String]) -> Vec<String> {
    let under = |path: &str| match Path::new(path).is_dir() {
        true => script_files(Path::new("."), path.trim_end_matches('/'), globs),
        false => vec![path.to_owned()],
    };
    match paths {
        [] => under("."),
        _ => Vec::from_iter(BTreeSet::from_iter(
            paths.iter().flat_map(|path| under(path)),
        )),
    }
}

impl Suite {
    fn new(start: Start, python: OsString) -> io::Result<Self> {
        let folder = tempfile::tempdir_in(&start.shared)?;
        std::fs::create_dir(folder.path().join("ci_run_script"))?;
        OBSERVER
            .iter()
            .try_for_each(|(name, source)| std::fs::write(folder.path().join(name), source))?;
        Ok(Self {
            start,
            python,
            folder,
        })
    }

    fn collect(&self, mut tests: Vec<String>) -> Reply {
        tests.retain(|file| Path::new(file).is_file());
        let refusal = |_| Err("a script runs whole; -k, -m and -E are for other suites".to_owned());
        Reply::Collected(Collected {
            tests,
            kept: self.start.filters.iter().map(refusal).collect(),
            ..Collected::default()
        })
    }

    fn run(&self, test: &str) -> Done {
        let done = |(ending, reason), duration_s, spent| Done {
            spent,
            ..Done::new(ending, reason, duration_s)
        };
        match self.execute(test) {
            Ok((tally, ended)) => done(
                tally.judge(ended.status),
                ended.took.as_secs_f64(),
                ended.left_processes,
            ),
            Err(cause) => {
                let program = self
                    .start
                    .wrapper
                    .first()
                    .map_or(self.python.to_string_lossy(), Into::into);
                done(
                    (
                        Ending::NotRun,
                        Some(format!("cannot run {program}: {cause}")),
                    ),
                    0.0,
                    false,
                )
            }
        }
    }

    fn execute(&self, test: &str) -> io::Result<(Tally, child::Ended)> {
        let (file, notes) = (
            std::path::absolute(test)?,
            tempfile::NamedTempFile::new_in(&self.folder)?,
        );
        let mut path = self.folder.path().as_os_str().to_owned();
        if let Some(theirs) = std::env::var_os("PYTHONPATH").filter(|theirs| !theirs.is_empty()) {
            path.extend([":".into(), theirs]);
        }
        let settings = serde_json::json!({
            "file": file.to_string_lossy(),
            "notes": notes.path().to_string_lossy(),
            "stack_signal": STACK_SIGNAL,
        });
        let mut command = child::wrapped(&self.start.wrapper, &self.python)?;
        command.arg("-u").arg(&file).args(&self.start.args);
        command
            .env("PYTHONPATH", path)
            .env("CI_RUN_SCRIPT", settings.to_string());
        let ended = child::run(command, child::Limits::default(), |_| {})?;
        Ok((
            Tally::read(&String::from_utf8_lossy(&std::fs::read(notes.path())?)),
            ended,
        ))
    }
}
