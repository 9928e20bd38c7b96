//! The worker for script suites, which runs each file in a Python process of its own.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

use tempfile::{NamedTempFile, TempDir};

use super::notes::Notes;
use crate::project::disk::script_files::script_files;
use crate::project::python::entry_point::rules::RULES_JSON;
use crate::runners::builtin_worker::{self, CollectError, Control, RunOrder, Worker, child};
use crate::runners::embedded::{self, EmbeddedFile, embed};
use crate::runners::protocol::{Collected, Done, STACK_SIGNAL, Start};

/// Every Python file of the observer. A new file must be listed here.
const OBSERVER_FILES: &[EmbeddedFile] = embed!(
    "observer",
    [
        "sitecustomize.py",
        "ci_run_script/__init__.py",
        "ci_run_script/early_exit.py",
        "ci_run_script/exits.py",
        "ci_run_script/frameworks.py",
        "ci_run_script/notes.py",
        "ci_run_script/rules.py",
        "ci_run_script/syntax.py",
        "ci_run_script/tracer.py",
        "ci_run_script/work_signs.py",
    ]
);

/// The rules that the observer shares with the Rust code that reads Python source.
const RULES_FILE: EmbeddedFile = EmbeddedFile {
    path: "ci_run_script/rules.json",
    text: RULES_JSON,
};

/// Finds and runs the scripts of one suite.
pub struct ScriptWorker {
    start: Start,
    python: OsString,
    /// Holds the observer's code, and the notes that it takes.
    observer_folder: TempDir,
}

impl Worker for ScriptWorker {
    fn collect(start: Start, _control: &mut Control) -> Result<(Self, Collected), CollectError> {
        let mut args = builtin_worker::arguments();
        let python = args.next().unwrap_or_default();
        let globs: Vec<String> = args
            .map(|glob| glob.to_string_lossy().into_owned())
            .collect();

        let collected = Collected {
            tests: find_scripts(&start.paths, &globs),
            filter_matches: builtin_worker::reject_filters(
                &start.filters,
                "a script runs whole; -k, -m and -E are for other suites",
            ),
            ..Collected::default()
        };
        let observer_folder = unpack_observer(&start.shared_folder)?;
        let worker = Self {
            start,
            python,
            observer_folder,
        };
        Ok((worker, collected))
    }

    fn run(&mut self, order: &RunOrder, _control: &mut Control) -> io::Result<Done> {
        match self.run_script(&order.test) {
            Ok(done) => Ok(done),
            Err(cause) => {
                let python = self.python.to_string_lossy().into_owned();
                let program = self.start.wrapper.first().unwrap_or(&python);
                Ok(Done::not_run(format!("cannot run {program}: {cause}")))
            }
        }
    }
}

impl ScriptWorker {
    fn run_script(&self, test: &str) -> io::Result<Done> {
        let script = std::path::absolute(test)?;
        let notes_file = NamedTempFile::new_in(&self.observer_folder)?;
        let command = self.command(&script, notes_file.path())?;
        let ended = child::run(command, child::Limits::default(), |_line| {})?;

        let notes = fs::read(notes_file.path())?;
        let notes = Notes::parse(&String::from_utf8_lossy(&notes));
        let (ending, reason) = notes.judge(ended.status);
        Ok(Done {
            needs_new_worker: ended.left_processes,
            ..Done::new(ending, reason, ended.duration.as_secs_f64())
        })
    }

    fn command(&self, script: &Path, notes_file: &Path) -> io::Result<Command> {
        let observer_settings = serde_json::json!({
            "file": script.to_string_lossy(),
            "notes": notes_file.to_string_lossy(),
            "stack_signal": STACK_SIGNAL,
        });
        let mut command = child::wrapped_command(&self.start.wrapper, &self.python)?;
        command.arg("-u").arg(script).args(&self.start.args);
        command.env("PYTHONPATH", self.python_path());
        command.env("CI_RUN_SCRIPT", observer_settings.to_string());
        Ok(command)
    }

    /// `PYTHONPATH` with the observer first, so that Python imports its `sitecustomize` at startup.
    fn python_path(&self) -> OsString {
        let mut path = self.observer_folder.path().as_os_str().to_owned();
        let inherited = env::var_os("PYTHONPATH").unwrap_or_default();
        if !inherited.is_empty() {
            path.push(":");
            path.push(inherited);
        }
        path
    }
}

/// The scripts at `paths`, sorted. A file that `paths` names is a test, whatever it is called.
fn find_scripts(paths: &[String], globs: &[String]) -> Vec<String> {
    let root = Path::new(".");
    let mut files = BTreeSet::new();
    if paths.is_empty() {
        files.extend(script_files(root, ".", globs));
    }
    for path in paths {
        if Path::new(path).is_dir() {
            files.extend(script_files(root, path.trim_end_matches('/'), globs));
        } else {
            files.insert(path.clone());
        }
    }
    files
        .into_iter()
        .filter(|file| Path::new(file).is_file())
        .collect()
}

fn unpack_observer(shared_folder: &Path) -> io::Result<TempDir> {
    let folder = tempfile::tempdir_in(shared_folder)?;
    embedded::unpack(OBSERVER_FILES, folder.path())?;
    embedded::unpack(&[RULES_FILE], folder.path())?;
    Ok(folder)
}
