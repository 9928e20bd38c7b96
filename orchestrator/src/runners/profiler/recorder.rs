//! Starts and stops one server's profiler, and files what it wrote. Its calls block, some of them for minutes.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::{Recording, request, traces};
use crate::host::network::endpoint::{Answer, Endpoint};
use crate::host::process::tree::Spec;
use crate::project::config::profiler::Profiler;

#[derive(Clone)]
pub struct Recorder {
    pub server: String,
    pub profiler: Profiler,
    pub endpoint: Endpoint,
    /// The part's, and absolute.
    pub artifacts: PathBuf,
}

impl Recorder {
    /// Where the server writes. vLLM is told once, at its launch, so this is the same for every test.
    fn inbox(&self) -> PathBuf {
        self.artifacts.join(format!("profiling-{}", self.server))
    }

    pub fn prepare(&self, spec: &mut Spec) {
        let launch = request::launch(&self.profiler, &self.inbox());
        spec.argv.extend(launch.args.into_iter().map(Into::into));
        spec.env.extend(
            launch
                .env
                .into_iter()
                .map(|(name, value)| (name.into(), value.into())),
        );
    }

    pub fn start(&self) -> Result<(), String> {
        // What came too late for the last test must not pass for this one's.
        let inbox = self.inbox();
        fs::remove_dir_all(&inbox).ok();
        fs::create_dir_all(&inbox)
            .map_err(|cause| format!("cannot create {}: {cause}", inbox.display()))?;
        let answer = self.post(
            "/start_profile",
            &request::start_body(&self.profiler, &inbox),
        )?;
        refusal("/start_profile", &answer).map_or(Ok(()), Err)
    }

    pub fn stop(&self, test: &str) -> Recording {
        let answer = self.post("/stop_profile", "");
        let filed = self.file(test).unwrap_or_else(|cause| Recording {
            trouble: Some(format!(
                "cannot move the files in {}: {cause}",
                self.inbox().display()
            )),
            ..Recording::default()
        });
        let trouble = match answer {
            // A trace may be half written.
            Err(silence) => Some(silence),
            // A profiler that has had its steps has stopped by itself, and refuses. So only the traces count.
            Ok(answer) => filed
                .trouble
                .map(|trouble| match refusal("/stop_profile", &answer) {
                    Some(refusal) => format!("{trouble}; {refusal}"),
                    None => trouble,
                }),
        };
        Recording { trouble, ..filed }
    }

    /// For a caller that may block. `work` is done even if the profiler does not start.
    pub fn around<T>(
        &self,
        test: &str,
        work: impl FnOnce() -> T,
        recording: &mut Option<Recording>,
    ) -> T {
        let (trouble, result) = (self.start().err(), work());
        *recording = Some(if trouble.is_some() {
            Recording {
                trouble,
                files: Vec::new(),
            }
        } else {
            self.stop(test)
        });
        result
    }

    fn post(&self, path: &str, body: &str) -> Result<Answer, String> {
        let limit = self.profiler.timeout;
        let answer = self
            .endpoint
            .connect()
            .and_then(|stream| self.endpoint.ask(stream, path, Some(body), limit.0));
        answer.map_err(|cause| match cause.kind() {
            ErrorKind::WouldBlock => {
                format!("{path} had no answer after {limit}, the profiler's `timeout`")
            }
            _ => format!("{path} failed: {cause}"),
        })
    }

    fn file(&self, test: &str) -> io::Result<Recording> {
        let (inbox, mut names, mut files) = (self.inbox(), Vec::new(), Vec::new());
        for entry in fs::read_dir(&inbox)? {
            let entry = entry?;
            if entry.metadata()?.len() > 0 {
                names.push(entry.file_name().to_string_lossy().into_owned());
            }
        }
        names.sort();
        let (sorted, folder) = (traces::sort(&self.profiler, &names), self.new_folder(test));
        for (replica, name) in sorted.kept {
            let file = folder
                .join(&replica)
                .join(crate::host::file_names::accepted(name));
            fs::create_dir_all(folder.join(replica))?;
            fs::rename(inbox.join(name), &file)?;
            files.push(file);
        }
        fs::remove_dir_all(&inbox)?;
        Ok(Recording {
            files,
            trouble: sorted.missing.map(|what| format!("it wrote no {what}")),
        })
    }

    /// A test may run again, and two ids may give one name.
    fn new_folder(&self, test: &str) -> PathBuf {
        let (name, profiles) = (traces::folder_name(test), self.artifacts.join("profiles"));
        let names =
            std::iter::once(name.clone()).chain((2..).map(|count| format!("{name}+{count}")));
        let is_free = |folder: &PathBuf| !Path::exists(folder);
        names
            .map(|name| profiles.join(name).join(&self.server))
            .find(is_free)
            .unwrap_or_default()
    }
}

fn refusal(path: &str, answer: &Answer) -> Option<String> {
    (!answer.is_success()).then(|| {
        format!(
            "{path} was answered with {} {:.200}",
            answer.status, answer.body
        )
    })
}
