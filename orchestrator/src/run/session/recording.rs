//! Gives each worker, server and `prepare` command of a recorded run a trace, and the recorder.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Mutex;

use super::stage_session::{Recording, Session};
use super::variables::{Env, extend_python_path};
use crate::error::{OrMachineFault, Result};
use crate::host::mutex::lock;
use crate::host::process::trace;
use crate::host::process::tree::TreeSpec;
use crate::host::streams::eprint_line;
use crate::project::disk::git;
use crate::results::uses::{Role, Trace, disk};
use crate::runners::recorder;

/// The subfolder that holds the recorder.
const RECORDER: &str = "python";

impl Session<'_> {
    /// The folder under which files are the project's own.
    pub fn repository(&self) -> PathBuf {
        let root = git::top_level(&self.project.root).unwrap_or(&self.project.root);
        root.canonicalize().unwrap_or_else(|_| root.to_owned())
    }

    /// Why the stage's tests cannot be recorded here, if they cannot.
    pub fn obstacle_to_recording(&self) -> Option<String> {
        if self.stage.nodes() > 1 {
            return Some("the stage runs on several nodes".into());
        }
        trace::check_support().err()
    }

    /// Makes the trees that start from now on leave traces. If that cannot be done, it says so.
    pub fn start_recording(&self) -> Result<()> {
        if let Some(obstacle) = self.obstacle_to_recording() {
            eprint_line(&format!(
                "warning: --affected cannot record what these tests use: {obstacle}"
            ));
            return Ok(());
        }
        let folder = self.scratch_folder("recording")?;
        recorder::unpack(&folder.join(RECORDER), &self.repository())
            .or_machine_fault(|| format!("write in {}", folder.display()))?;
        self.keep_traces_in(folder, true);
        Ok(())
    }

    /// Like [`Self::start_recording`], but the traces get only paths and connections, and an
    /// obstacle no warning.
    pub fn start_tracing(&self) -> Result<()> {
        if self.obstacle_to_recording().is_none() {
            self.keep_traces_in(self.scratch_folder("recording")?, false);
        }
        Ok(())
    }

    fn keep_traces_in(&self, folder: PathBuf, has_recorder: bool) {
        self.recording.get_or_init(|| Recording {
            folder,
            has_recorder,
            traces: Mutex::default(),
        });
    }

    /// Does nothing unless the run is recorded.
    pub fn trace(&self, spec: &mut TreeSpec, role: Role) -> Result<()> {
        let Some(recording) = self.recording.get() else {
            return Ok(());
        };
        // Without root, a trace keeps `sudo` from working. Such a tree goes unrecorded instead.
        if spec
            .argv
            .first()
            .is_some_and(|program| program.as_encoded_bytes().ends_with(b"sudo"))
        {
            return Ok(());
        }
        let mut traces = lock(&recording.traces);
        let file = recording.folder.join(format!("{}.jsonl", traces.len()));
        File::create(&file).or_machine_fault(|| format!("create {}", file.display()))?;
        let started = disk::change_time(&file).unwrap_or_default();
        self.add_recorder_to(&mut spec.env);
        spec.trace = Some(file.clone());
        spec.traces_connections = !recording.has_recorder && !matches!(role, Role::Prepare);
        traces.push(Trace {
            file,
            role,
            started,
        });
        Ok(())
    }

    pub(super) fn add_recorder_to(&self, env: &mut Env) {
        if let Some(recording) = self.recording.get()
            && recording.has_recorder
        {
            extend_python_path(env, &recording.folder, &[RECORDER.to_owned()]);
        }
    }

    /// The traces so far, or `None` if the run is not recorded.
    pub fn traces(&self) -> Option<Vec<Trace>> {
        Some(lock(&self.recording.get()?.traces).clone())
    }
}
