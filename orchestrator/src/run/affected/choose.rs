//! Asks a stage's records which of its tests must run.

use std::time::Instant;

use crate::error::Result;
use crate::host::debug_log::OrLog;
use crate::host::streams::eprint_line;
use crate::plan::affected::decision::{Candidate, Choice, Decision, Mode};
use crate::plan::affected::selector::Selector;
use crate::results::uses::disk::Disk;
use crate::results::uses::store::StageRecords;
use crate::run::session::stage_session::{Affected, Session};

impl Session<'_> {
    pub fn choose_affected(
        &self,
        affected: Affected,
        candidates: &[Candidate],
    ) -> Result<Decision> {
        if let Some(obstacle) = self.obstacle_to_recording().filter(|_| affected.runs_here) {
            eprint_line(&format!(
                "warning: --affected runs every test of {}",
                self.stage.name
            ));
            let choice = Choice::run(format!("nothing can be recorded here: {obstacle}"));
            let choices = candidates
                .iter()
                .map(|candidate| (candidate.id.to_owned(), choice.clone()));
            return Ok(Decision {
                mode: affected.mode,
                choices: choices.collect(),
            });
        }

        let started = Instant::now();
        let hardware = affected.runs_here.then(|| self.hardware().ok()).flatten();
        let conditions = self.conditions(hardware.as_ref())?;
        let records = StageRecords::open(self.project, &self.stage.name)?;
        let disk = Disk::new(&self.repository());
        let selector = Selector::new(candidates, conditions.clone(), &disk);
        let (selection, objects) = records.select(selector, &conditions, affected.mode)?;
        if selection.should_carry && affected.mode == Mode::Reuse {
            // A job that may only read the store decides all the same.
            let carried = records.carry(&selection, &objects, &disk, self.began_at);
            carried
                .map_err(|error| error.message())
                .or_log("carry old passes over");
        }
        let seconds = started.elapsed().as_secs_f64();
        tracing::debug!(tests = candidates.len(), seconds, "decided which tests run");
        Ok(selection.decision)
    }
}
