//! Gathers the findings for tests whose estimate exceeds their timeout.
//!
//! `source_text/` and `collected/` each find such tests in their own way.

use std::collections::BTreeMap;
use std::time::Duration;

use super::finding::{Code, Finding, MAX_NAMES, abbreviated_list};
use super::input::StageWithEntries;
use crate::error::Location;
use crate::plan::timeouts::{describe_overrun, own_timeout};
use crate::project::config::{Config, Suite};
use crate::project::lists::entry::Entry;
use crate::runners::test_id::TestId;

const HELP: &str = "raise the `timeout` of the stage or the command, or give the entry a TIMEOUT";

/// A test that a stage runs, with its recorded time or its `est_time`.
pub struct EstimatedTest<'t> {
    pub suite: &'t Suite,
    pub id: &'t TestId,
    pub entries: &'t [&'t Entry],
    pub estimate_s: f64,
}

/// The findings so far. Stages that share an entry and a timeout share one finding.
pub struct Overruns<'c> {
    config: &'c Config,
    stages_by_finding: BTreeMap<(Location, String), Vec<String>>,
}

impl<'c> Overruns<'c> {
    pub fn new(config: &'c Config) -> Self {
        Self {
            config,
            stages_by_finding: BTreeMap::new(),
        }
    }

    /// Whether any recorded time exceeds any timeout of the stage. If not, which is usual, the
    /// stage's tests need not be looked at.
    pub fn are_possible_in(&self, stage: &StageWithEntries) -> bool {
        let commands = self.config.suites.values().flat_map(Suite::commands);
        let of_commands = commands.filter_map(|(_, command)| Some(command.timeout?.0));
        let of_entries = stage
            .listed_entries()
            .iter()
            .filter_map(|entry| entry.timeout);
        let shortest = of_commands
            .chain(of_entries)
            .fold(self.default_timeout(stage), Duration::min);
        let mut times = stage.durations.tests.values();
        times.any(|&seconds| seconds > shortest.as_secs_f64())
    }

    pub fn check(&mut self, stage: &StageWithEntries, test: &EstimatedTest) {
        let timeout = own_timeout(test.suite, test.id.name(), test.entries)
            .unwrap_or(self.default_timeout(stage));
        let Some(message) = describe_overrun(test.id, test.estimate_s, timeout) else {
            return;
        };
        let location = match test.entries.first() {
            Some(entry) => &entry.location,
            None => &stage.location,
        };
        let stages = self.stages_by_finding.entry((location.clone(), message));
        stages.or_default().push(stage.name().to_owned());
    }

    fn default_timeout(&self, stage: &StageWithEntries) -> Duration {
        self.config.timeout_in(&stage.definition.config)
    }

    pub fn into_findings(self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for ((location, message), stages) in self.stages_by_finding {
            let stages = abbreviated_list(stages.iter().map(String::as_str), MAX_NAMES);
            let message = format!("{message} in {stages}");
            findings.push(Finding::new(Code::ShortTimeout, &location, message, HELP));
        }
        findings
    }
}
