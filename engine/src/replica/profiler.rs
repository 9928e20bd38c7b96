//! Records steps, and writes them as Chrome traces.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use serde_json::{Value, json};

use super::scheduler::Step;
use crate::api::{Stage, StartProfile};

/// A recording from `/start_profile` to `/stop_profile`, which produces one trace, or one for each
/// stage.
pub(super) struct Profile {
    began: Instant,
    /// A trace is written as soon as it holds this many steps.
    max_steps: Option<usize>,
    open_traces: Vec<Trace>,
    /// The path or the error of each trace written so far. Errors are reported when the profile
    /// stops.
    written: Vec<Result<PathBuf, String>>,
}

/// The moments that divide a step into its forward pass and its sampling.
pub(super) struct StepTimes {
    pub began: Instant,
    pub forward_ended: Instant,
    pub ended: Instant,
}

/// The contents of one trace file, which records the steps of the given stages.
struct Trace {
    path: PathBuf,
    stages: Vec<Stage>,
    step_count: usize,
    events: Vec<Value>,
}

impl Profile {
    pub(super) fn start(settings: StartProfile, dp_rank: usize) -> Result<Self, String> {
        let folder = settings.output_dir.unwrap_or_else(std::env::temp_dir);
        fs::create_dir_all(&folder).map_err(|error| cannot_write(&folder, error))?;
        let id = settings.profile_id.unwrap_or_else(timestamp);
        let name_prefix = format!("{id}-dp{dp_rank}");

        let mut stages = vec![Stage::Prefill, Stage::Decode];
        if let Some(chosen) = &settings.profile_stages {
            stages.retain(|stage| chosen.contains(stage));
        }
        let open_traces = if settings.profile_by_stage {
            stages
                .into_iter()
                .map(|stage| Trace::new(&folder, &name_prefix, vec![stage]))
                .collect()
        } else {
            vec![Trace::new(&folder, &name_prefix, stages)]
        };
        Ok(Self {
            began: Instant::now(),
            max_steps: settings.num_steps,
            open_traces,
            written: Vec::new(),
        })
    }

    /// Adds the step to the open trace for its stage, if there is one.
    pub(super) fn record(&mut self, step: &Step, times: &StepTimes) {
        let Some(index) = self
            .open_traces
            .iter()
            .position(|trace| trace.stages.contains(&step.stage))
        else {
            return;
        };
        let events = [
            self.span_event(step, step.stage.name(), times.began..times.ended),
            self.span_event(step, "forward", times.began..times.forward_ended),
            self.span_event(step, "sample", times.forward_ended..times.ended),
        ];
        let trace = &mut self.open_traces[index];
        trace.events.extend(events);
        trace.step_count += 1;
        if Some(trace.step_count) == self.max_steps {
            let full_trace = self.open_traces.remove(index);
            self.written.push(full_trace.write());
        }
    }

    /// Returns a "complete" event of Chrome's trace format, whose times are microseconds since the
    /// profile began.
    fn span_event(&self, step: &Step, name: &str, span: Range<Instant>) -> Value {
        let start = (span.start - self.began).as_micros() as u64;
        let end = (span.end - self.began).as_micros() as u64;
        json!({
            "name": name,
            "ph": "X",
            "ts": start,
            "dur": end - start,
            "pid": std::process::id(),
            "tid": 0,
            "args": {"sequences": step.sequence_count(), "tokens": step.token_count()},
        })
    }

    /// Writes the open traces that hold any steps, and returns the paths of all of this profile's
    /// files.
    pub(super) fn stop(mut self) -> Result<Vec<PathBuf>, String> {
        for trace in self.open_traces {
            if trace.step_count > 0 {
                self.written.push(trace.write());
            }
        }
        self.written.into_iter().collect()
    }
}

impl Trace {
    fn new(folder: &Path, name_prefix: &str, stages: Vec<Stage>) -> Self {
        let stage_names: Vec<_> = stages.iter().map(|stage| stage.name()).collect();
        let file_name = format!("{name_prefix}-{}.trace.json", stage_names.join("-"));
        Self {
            path: folder.join(file_name),
            stages,
            step_count: 0,
            events: Vec::new(),
        }
    }

    fn write(self) -> Result<PathBuf, String> {
        let text = json!({"traceEvents": self.events}).to_string();
        fs::write(&self.path, text).map_err(|error| cannot_write(&self.path, error))?;
        Ok(self.path)
    }
}

fn timestamp() -> String {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_micros().to_string()
}

fn cannot_write(path: &Path, error: std::io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}
