//! Records steps, and writes them as Chrome traces.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Instant, SystemTime};

use serde_json::{Value, json};

use super::scheduler::Step;
use crate::api::{Stage, StartProfile};

pub(super) struct Profile {
    began: Instant,
    num_steps: Option<usize>,
    open: Vec<Trace>,
    written: Vec<Result<PathBuf, String>>,
}

struct Trace {
    path: PathBuf,
    stages: Vec<Stage>,
    steps: usize,
    events: Vec<Value>,
}

impl Profile {
    pub(super) fn start(request: StartProfile, dp_rank: usize) -> Result<Self, String> {
        let folder = request.output_dir.unwrap_or_else(std::env::temp_dir);
        fs::create_dir_all(&folder).map_err(|error| cannot_write(&folder, error))?;
        let now = || {
            SystemTime::UNIX_EPOCH
                .elapsed()
                .unwrap_or_default()
                .as_micros()
                .to_string()
        };
        let id = request.profile_id.unwrap_or_else(now);
        let mut stages = vec![Stage::Prefill, Stage::Decode];
        stages.retain(|stage| {
            request
                .profile_stages
                .as_ref()
                .is_none_or(|chosen| chosen.contains(stage))
        });
        let trace = |stages: &[Stage]| {
            let names: Vec<_> = stages.iter().map(|stage| stage.name()).collect();
            let path = folder.join(format!("{id}-dp{dp_rank}-{}.trace.json", names.join("-")));
            Trace {
                path,
                stages: stages.to_vec(),
                steps: 0,
                events: Vec::new(),
            }
        };
        let open = stages
            .chunks(if request.profile_by_stage { 1 } else { 2 })
            .map(trace)
            .collect();
        Ok(Self {
            began: Instant::now(),
            num_steps: request.num_steps,
            open,
            written: Vec::new(),
        })
    }

    pub(super) fn record(&mut self, step: &Step, [began, forwarded, ended]: [Instant; 3]) {
        let Some(index) = self
            .open
            .iter()
            .position(|trace| trace.stages.contains(&step.stage))
        else {
            return;
        };
        let sequences = step.tokens.iter().filter(|&&count| count > 0).count();
        let args = json!({"sequences": sequences, "tokens": step.tokens.iter().sum::<usize>()});
        let micros = |time: Instant| (time - self.began).as_micros() as u64;
        let spans = [
            (step.stage.name(), began, ended),
            ("forward", began, forwarded),
            ("sample", forwarded, ended),
        ];
        let trace = &mut self.open[index];
        trace.events.extend(spans.map(|(name, from, to)| {
            json!({"name": name, "ph": "X", "ts": micros(from), "dur": micros(to) - micros(from),
                   "pid": std::process::id(), "tid": 0, "args": args})
        }));
        trace.steps += 1;
        if Some(trace.steps) == self.num_steps {
            self.written.push(self.open.remove(index).write());
        }
    }

    /// Every file of this profile. A trace that saw no step is not written.
    pub(super) fn stop(mut self) -> Result<Vec<PathBuf>, String> {
        self.written.extend(
            self.open
                .into_iter()
                .filter(|trace| trace.steps > 0)
                .map(Trace::write),
        );
        self.written.into_iter().collect()
    }
}

impl Trace {
    fn write(self) -> Result<PathBuf, String> {
        let text = json!({"traceEvents": self.events}).to_string();
        fs::write(&self.path, text).map_err(|error| cannot_write(&self.path, error))?;
        Ok(self.path)
    }
}

fn cannot_write(path: &Path, error: std::io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}
