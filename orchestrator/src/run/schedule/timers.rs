//! What the passing of time means for a part: slow things are named, and hung ones are ended.

use std::time::Duration;

use super::events::Effect;
use super::state::{Kill, Profile, ServerFailure, ServerState, Turn, Watch, WorkerState, spell};

impl Turn<'_, '_> {
    pub fn check_timers(&mut self) {
        self.check_servers();
        self.check_worker();
        if let Profile::Starting(_, watch) | Profile::Stopping(watch) = &mut self.part.profile
            && let Some(taken) = remark(watch, self.now, self.work.policy.slow)
        {
            self.ask(Effect::Notice(format!(
                "slow: a server's profiler is still busy after {}",
                spell(taken)
            )));
        }
    }

    fn check_servers(&mut self) {
        for (index, about) in self.work.servers.iter().enumerate() {
            if matches!(self.part.servers[index].state, ServerState::AwaitingPort(moment) if moment <= self.now)
            {
                self.part.servers[index].state = ServerState::Down;
            }
            let ServerState::Starting(watch) = &mut self.part.servers[index].state else {
                continue;
            };
            if watch.expired(self.now) {
                let reason = format!(
                    "server {} was not ready after {}",
                    about.name,
                    spell(about.ready_timeout)
                );
                self.part.servers[index].state =
                    ServerState::Ending(Some(ServerFailure::Unusable(reason)));
                self.ask(Effect::StopServer(index));
            } else if let Some(taken) = remark(watch, self.now, self.work.policy.slow) {
                self.ask(Effect::Notice(format!(
                    "slow: server {} is still starting after {}",
                    about.name,
                    spell(taken)
                )));
            }
        }
    }

    fn check_worker(&mut self) {
        let Some(worker) = &mut self.part.worker else {
            return;
        };
        let (watch, what) = match &mut worker.state {
            WorkerState::Running(running) => (
                &mut running.watch,
                self.work.tests[running.job.test].id.to_string(),
            ),
            WorkerState::Loading {
                watch,
                importing: Some(node),
            } if !node.is_empty() => (watch, format!("the import of {node}")),
            WorkerState::Loading { watch, .. } => (watch, "the worker's start".to_owned()),
            WorkerState::Ending(watch) => (watch, "the worker's exit".to_owned()),
            WorkerState::Idle | WorkerState::Killed(_) => return,
        };
        if !watch.expired(self.now) {
            if let Some(taken) = remark(watch, self.now, self.work.policy.slow) {
                self.ask(Effect::Notice(format!(
                    "slow: {what} is still running after {}",
                    spell(taken)
                )));
            }
            return;
        }
        if matches!(&worker.state, WorkerState::Running(running) if running.held.is_some()) {
            return self.release_result();
        }
        worker.state = WorkerState::Killed(
            match std::mem::replace(&mut worker.state, WorkerState::Idle) {
                WorkerState::Running(running) => Kill::HungTest(running),
                WorkerState::Loading { importing, .. } => Kill::HungImport(importing),
                _ => Kill::HungExit,
            },
        );
        self.ask(Effect::KillWorker {
            hung: Some(format!("{what} timed out")),
        });
    }
}

/// The time taken so far, when it is time to say so again.
fn remark(watch: &mut Watch, now: Duration, every: Option<Duration>) -> Option<Duration> {
    watch.remark_at.filter(|&moment| moment <= now)?;
    watch.remark_at = now.checked_add(every?);
    Some(now - watch.since)
}
