//! Writes the file behind `{test_list}`, for projects that generate tests from a list of their ids.

use indexmap::IndexSet;

use super::stage_session::Session;
use super::variables::Variables;
use crate::error::{Diagnostic, Result};
use crate::host::files::replace_file;

impl Session<'_> {
    /// Writes the stage's entries for the suites that use the placeholder, if this suite is one.
    ///
    /// The file has the entries of all splits and parts, so every process collects the same tests.
    /// It has no markers, since ci-run applies timeouts and waivers itself.
    pub(super) fn write_test_list(&self, suite_name: &str, variables: &Variables) -> Result<()> {
        let config = &self.project.config;
        let uses_list = |suite: &str| self.stage.gives_test_list_to(suite, &config.suites[suite]);
        if !uses_list(suite_name) {
            return Ok(());
        }
        let Some(entries) = self.project.entries(&self.stage)? else {
            let message = format!("stage {} has no list for `{{test_list}}`", self.stage.base);
            let error = Diagnostic::new(message)
                .at(self.project.location_of_key("stages", &self.stage.base))
                .help(
                    "give the stage a `context`, or keep the placeholder to stages that have one",
                );
            return Err(error.into());
        };

        let mut lines = IndexSet::new();
        for entry in &entries {
            let suites = config.suites_for(&entry.text);
            if let Some(suite) = suites.into_iter().find(|suite| uses_list(suite)) {
                lines.insert(config.suites[suite].without_prefix(&entry.text));
            }
        }
        // The file is replaced atomically, because other processes may be reading it.
        replace_file(&variables.test_list(), |file| {
            for line in lines {
                writeln!(file, "{line}")?;
            }
            Ok(())
        })
    }
}
