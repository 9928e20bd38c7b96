//! What all recorded tests of a run depend on, whatever each of them used.

use std::collections::BTreeMap;
use std::fs;

use crate::error::Result;
use crate::host::hash::hash;
use crate::plan::affected::record::Conditions;
use crate::project::disk::outside_inputs;
use crate::run::session::configuration::without_checkout_path;
use crate::run::session::hardware::Hardware;
use crate::run::session::stage_session::Session;

/// Where the kernel shows the version of NVIDIA's driver.
const DRIVER_VERSION_FILE: &str = "/sys/module/nvidia/version";

impl Session<'_> {
    /// `hardware` is `None` if the tests are to run on another machine.
    pub(super) fn conditions(&self, hardware: Option<&Hardware>) -> Result<Conditions> {
        let repository = self.repository();
        let hash_of_value =
            |value: &str| hash(&without_checkout_path(value, &repository.to_string_lossy()));
        let mut settings = self.hashes_of_settings()?;
        let mut always_read = outside_inputs::variables_read_by_tools();
        always_read.extend(self.project.variables_of_commands());
        for (name, value) in always_read {
            settings.insert(format!("the variable {name}"), hash_of_value(&value));
        }
        let variables = outside_inputs::comparable_variables().into_iter();
        Ok(Conditions {
            settings,
            hardware: hardware.map(|hardware| self.describe_hardware(hardware)),
            is_degraded: match hardware {
                Some(hardware) => hardware.degraded.is_some(),
                None => self.settings.simulate_gpus.is_some(),
            },
            variables: variables
                .map(|(name, value)| (name, hash_of_value(&value)))
                .collect(),
        })
    }

    fn hashes_of_settings(&self) -> Result<BTreeMap<String, String>> {
        let project = self.project;
        let flags = &self.settings;
        let project_file = project.file.as_ref().and_then(|file| fs::read(file).ok());
        let baselines: Vec<_> = project
            .baseline_files(&self.stage)
            .map(|file| fs::read(file).ok())
            .collect();
        let root = project.root.canonicalize().unwrap_or_default();
        let place = root.strip_prefix(self.repository()).ok();

        let mut settings = BTreeMap::from([
            (
                "the version of ci-run".to_owned(),
                hash(&env!("CARGO_PKG_VERSION")),
            ),
            ("the project file".to_owned(), hash(&(project_file, place))),
            ("the baselines".to_owned(), hash(&baselines)),
            ("the variable PYTHONHASHSEED".to_owned(), hash(&flags.seed)),
            (
                "the command line".to_owned(),
                hash(&(&flags.runner_args, flags.timeout_s, &flags.simulate_gpus)),
            ),
        ]);
        for (suite, installed) in self.installed_for_stage()? {
            settings.insert(format!("what is installed for suite {suite}"), installed);
        }
        Ok(settings)
    }

    /// Hosted runners of one kind have many models of CPU, so only the architecture counts.
    fn describe_hardware(&self, hardware: &Hardware) -> String {
        let mut description = std::env::consts::ARCH.to_owned();
        let needs_gpus = self.stage.gpus() > 0
            || self
                .project
                .config
                .needs
                .iter()
                .any(|need| need.gpus > Some(0));
        if let Some(device) = hardware.pool.usable().next().filter(|_| needs_gpus) {
            let driver = fs::read_to_string(DRIVER_VERSION_FILE).unwrap_or_default();
            description += &format!(", {}, driver {}", device.name, driver.trim());
        }
        description
    }
}
