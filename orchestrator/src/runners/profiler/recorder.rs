//! Starts and stops one server's profiler, and moves the files that it wrote into the artifacts.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::recording::Recording;
use super::{request, traces};
use crate::host::debug_log::OrLog;
use crate::host::file_names;
use crate::host::network::endpoint::{Endpoint, Response};
use crate::host::process::tree::TreeSpec;
use crate::project::config::profiler::Profiler;

const START_PATH: &str = "/start_profile";
const STOP_PATH: &str = "/stop_profile";

/// Controls the profiler of one server. Starting and stopping it block, sometimes for minutes.
#[derive(Clone)]
pub struct Recorder {
    /// The server's name.
    pub server: String,
    pub profiler: Profiler,
    pub endpoint: Endpoint,
    /// The part's artifacts folder, as an absolute path.
    pub artifacts: PathBuf,
}

impl Recorder {
    /// Adds the arguments and environment variables that profiling needs to the server's command.
    pub fn prepare(&self, spec: &mut TreeSpec) {
        let additions = request::launch_additions(&self.profiler, &self.output_folder());
        for arg in additions.args {
            spec.argv.push(arg.into());
        }
        for (name, value) in additions.env {
            spec.env.push((name.into(), value.into()));
        }
    }

    /// Starts the profiler. The error is a message for the user.
    pub fn start(&self) -> Result<(), String> {
        // Files that came too late for the previous test must not be taken for this test's.
        let output_folder = self.output_folder();
        match fs::remove_dir_all(&output_folder) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            removed => removed.or_log("remove the late files of the previous profile"),
        }
        fs::create_dir_all(&output_folder)
            .map_err(|cause| format!("cannot create {}: {cause}", output_folder.display()))?;

        let body = request::start_body(&self.profiler, &output_folder);
        let response = self.post(START_PATH, &body)?;
        check_status(START_PATH, &response)
    }

    /// Stops the profiler, and moves its files into a folder that is named after the test.
    pub fn stop(&self, test: &str) -> Recording {
        let response = self.post(STOP_PATH, "");
        let mut recording = self.collect_files(test).unwrap_or_else(|cause| {
            let folder = self.output_folder();
            Recording::failed(format!(
                "cannot move the files in {}: {cause}",
                folder.display()
            ))
        });
        match response {
            // Without a response, even a trace that exists may be only half written.
            Err(no_response) => recording.problem = Some(no_response),
            // A profiler that has recorded all of its steps stops by itself, and then refuses this
            // request. A refusal is therefore reported only if the files are not right either.
            Ok(response) => {
                if let Some(problem) = &mut recording.problem
                    && let Err(refusal) = check_status(STOP_PATH, &response)
                {
                    *problem += &format!("; {refusal}");
                }
            }
        }
        recording
    }

    /// Profiles the server while `work` runs. `work` runs even if the profiler does not start.
    pub fn record_during<T>(&self, test: &str, work: impl FnOnce() -> T) -> (T, Recording) {
        let started = self.start();
        let result = work();
        let recording = match started {
            Ok(()) => self.stop(test),
            Err(problem) => Recording::failed(problem),
        };
        (result, recording)
    }

    /// The folder into which the server writes. It is the same for every test, because vLLM takes
    /// it only at launch.
    fn output_folder(&self) -> PathBuf {
        self.artifacts.join(format!("profiling-{}", self.server))
    }

    fn post(&self, path: &str, body: &str) -> Result<Response, String> {
        tracing::debug!(server = self.server, path, "calling a server's profiler");
        let timeout = self.profiler.timeout;
        match self.endpoint.post_json(path, body, timeout.0) {
            Ok(response) => Ok(response),
            // A socket reports a read timeout as `WouldBlock`.
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => Err(format!(
                "{path} had no answer after {timeout}, the profiler's `timeout`"
            )),
            Err(cause) => Err(format!("{path} failed: {cause}")),
        }
    }

    /// Moves the wanted files out of the output folder, and removes that folder with the rest.
    fn collect_files(&self, test: &str) -> io::Result<Recording> {
        let output_folder = self.output_folder();
        let names = list_non_empty_files(&output_folder)?;
        let selection = traces::select(&self.profiler, &names);
        let destination = self.unused_destination(test);

        let mut files = Vec::new();
        for kept in selection.kept {
            let replica_folder = destination.join(&kept.replica);
            let file = replica_folder.join(file_names::sanitize_file_name(kept.name));
            fs::create_dir_all(&replica_folder)?;
            fs::rename(output_folder.join(kept.name), &file)?;
            files.push(file);
        }
        fs::remove_dir_all(&output_folder)?;
        Ok(Recording {
            files,
            problem: selection
                .missing
                .map(|trace| format!("it wrote no {trace}")),
        })
    }

    /// The folder `profiles/TEST/SERVER`, with `+2`, `+3` and so on after the test if that exists.
    /// A test may run more than once, and two ids may give the same folder name.
    fn unused_destination(&self, test: &str) -> PathBuf {
        let profiles = self.artifacts.join("profiles");
        let name = traces::folder_name(test);
        let mut destination = profiles.join(&name).join(&self.server);
        let mut number = 1;
        while destination.exists() {
            number += 1;
            destination = profiles.join(format!("{name}+{number}")).join(&self.server);
        }
        destination
    }
}

/// The names of the files in the folder that are not empty, sorted.
fn list_non_empty_files(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // A profiler's own files have UTF-8 names, and a lossy name would not lead back to its
        // file.
        if let Ok(name) = entry.file_name().into_string()
            && entry.metadata()?.len() > 0
        {
            names.push(name);
        }
    }
    names.sort();
    Ok(names)
}

/// Fails with a message for the user if the status is not 2xx.
fn check_status(path: &str, response: &Response) -> Result<(), String> {
    if response.is_success() {
        return Ok(());
    }
    let Response { status, body } = response;
    Err(format!("{path} was answered with {status} {body:.200}"))
}
