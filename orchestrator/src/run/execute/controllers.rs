//! Starts the controllers of a run's suites, and says what they and the suites' workers are to do.

use std::collections::BTreeMap;

use index_vec::IndexVec;

use crate::error::Result;
use crate::plan::format::Plan;
use crate::results::verdict::{Scope, sessions};
use crate::run::options::{Options, Purpose};
use crate::run::prepare::prepared::PreparedPlan;
use crate::run::schedule::indexes::SuiteIndex;
use crate::run::schedule::workload::Workload;
use crate::run::session::stage_session::Session;
use crate::run::worker::controller::Controller;
use crate::run::worker::part_resources::WorkerSpec;
use crate::runners::protocol::ControllerSettings;
use crate::runners::registry::runner_of;

impl Session<'_> {
    /// What the controllers are to do in a run of the parts with these numbers. `plan` is `None` if
    /// the plan has not been made yet.
    pub fn controller_settings(
        &self,
        parts: &[usize],
        scope: Scope,
        plan: Option<&Plan>,
        options: &Options,
    ) -> ControllerSettings {
        let has_first_part_of_stage =
            parts.contains(&0) && self.stage.split.is_none_or(|split| split == 1);
        let writes_reports = match options.purpose {
            Purpose::Run => true,
            Purpose::Job => plan.is_some_and(|plan| sessions::runs_all_selected_tests(plan, scope)),
            Purpose::Replay => !options.quiet,
        };
        ControllerSettings {
            live_parts: parts.len(),
            writes_reports,
            clears_folders: options.purpose == Purpose::Run && has_first_part_of_stage,
        }
    }

    /// Adds to `controllers` each one that the workload needs and that is not running yet. Returns
    /// what the workers of each suite are to be started for, with their controller's address.
    pub(super) fn start_controllers(
        &self,
        prepared: &PreparedPlan,
        workload: &Workload,
        options: &Options,
        controller_settings: ControllerSettings,
        controllers: &mut BTreeMap<String, Controller>,
    ) -> Result<IndexVec<SuiteIndex, WorkerSpec>> {
        let mut worker_specs = IndexVec::new();
        for (index, suite) in workload.suites.iter_enumerated() {
            let name = &suite.name;
            let mut spec = worker_spec_for(name, prepared, options);
            let runner = runner_of(&self.project.config.suites[index.index()]);
            let has_tests = workload.files.iter().any(|file| file.suite == index);
            if runner.has_sessions() && has_tests && !controllers.contains_key(name) {
                let controller = Controller::start(self, &spec, controller_settings)?;
                controllers.insert(name.clone(), controller);
            }
            spec.controller = controllers
                .get(name)
                .map(|controller| controller.address.clone());
            worker_specs.push(spec);
        }
        Ok(worker_specs)
    }
}

fn worker_spec_for(suite: &str, prepared: &PreparedPlan, options: &Options) -> WorkerSpec {
    let plan = &prepared.plan;
    // An import that crashed or hung the collection would do the same to a worker.
    let fatal_imports = match prepared.collected.get(suite) {
        Some(outline) => outline.fatal_imports.as_slice(),
        None => &[],
    };
    let exclude = fatal_imports.iter().map(|import| import.path.clone());
    WorkerSpec {
        suite: suite.to_owned(),
        paths: plan.suites.get(suite).cloned().unwrap_or_default(),
        files: plan.named_files.get(suite).cloned(),
        exclude: exclude.collect(),
        part_count: plan.partition.parts.len(),
        terminal: options.terminal,
        ..WorkerSpec::default()
    }
}
