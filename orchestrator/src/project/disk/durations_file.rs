//! Reads and updates the file of recorded times.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::{OrMachine, Result};
use crate::host::files::{is_absent, read_own_text, replace_file, shown};
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::durations::{Durations, PytestSplitFile};
use crate::project::syntax::template::{Placeholder, expand};

impl Project {
    /// `{gpu}` is the stage's, or `cpu`.
    pub fn durations_file(&self, stage: &Stage) -> PathBuf {
        let gpu = stage.config.gpu.as_deref().unwrap_or("cpu");
        self.root.join(expand(&self.config.durations, |name| {
            matches!(name, Placeholder::Gpu).then(|| gpu.to_owned())
        }))
    }

    /// As they were when first asked for.
    pub fn durations(&self, stage: &Stage) -> Result<Arc<Durations>> {
        super::project::once(&self.kept.durations, self.durations_file(stage), || {
            self.read_durations(stage)
        })
    }

    fn read_durations(&self, stage: &Stage) -> Result<Durations> {
        let file = self.durations_file(stage);
        Ok(Durations::parse(
            &shown(&file, &self.root),
            &text_if_any(&file)?,
        )?)
    }

    /// Takes in what `measure` makes of the stored times, and forgets `gone`. Returns how many tests were measured.
    pub fn store_durations(
        &self,
        stage: &Stage,
        gone: &[String],
        measure: impl Fn(&Durations) -> Durations,
    ) -> Result<usize> {
        let file = self.durations_file(stage);
        let (file, writing) = (file.canonicalize().unwrap_or(file.clone()), || {
            format!("write {}", file.display())
        });
        let folder = file.parent().unwrap_or(&self.root);
        // Stages that end together must not undo each other's update.
        let turn = std::fs::create_dir_all(folder)
            .and_then(|()| File::open(folder))
            .or_machine(writing)?;
        turn.lock().or_machine(writing)?;
        let name = shown(&self.durations_file(stage), &self.root);
        let before = text_if_any(&file)?;
        let mut durations = Durations::parse(&name, &before)?;
        let measured = measure(&durations);
        let gone: HashSet<_> = gone.iter().map(String::as_str).collect();
        let after = match PytestSplitFile::recognise(&name, &before) {
            Some(mut theirs) => {
                theirs.learn(&measured, |id| gone.contains(id));
                theirs.to_text()
            }
            None => {
                durations.learn(&measured, |id| gone.contains(id));
                durations.to_text()
            }
        };
        replace_file(&file, |text| text.write_all(after.as_bytes()))?;
        Ok(measured.tests.len())
    }
}

fn text_if_any(file: &Path) -> Result<String> {
    if is_absent(file) {
        Ok(String::new())
    } else {
        read_own_text(file)
    }
}
