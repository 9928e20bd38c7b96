//! Reads metrics files, and keeps the baselines.

use std::path::{Path, PathBuf};

use super::{Project, read_pipeline, read_report};
use crate::error::{OrMachine, Result};
use crate::files::{read_text, replace_file, shown};
use crate::input::template::{Placeholder, expand};
use crate::perf::metrics::{Cases, Metrics};
use crate::pipeline::format::FILE;
use crate::verdict::Report;

pub fn read_metrics(file: &Path) -> Result<Cases> {
    Ok(Metrics::parse(&shown(file, &std::env::current_dir().unwrap_or_default()), &read_text(file)?)?.cases)
}

/// The report of a run's folder, or those of a pipeline's.
pub fn read_reports(folder: &Path) -> Result<Vec<Report>> {
    if !folder.join(FILE).exists() {
        return Ok(vec![read_report(folder)?]);
    }
    read_pipeline(&folder.join(FILE))?.stages.iter().map(|stage| read_report(&folder.join(stage))).collect()
}

impl Project {
    pub fn baseline_file(&self, hardware: &str) -> PathBuf {
        // The name may come from another machine's report.
        let name = hardware.replace(|character: char| !character.is_ascii_alphanumeric() && character != '_', "-");
        self.root.join(expand(&self.config.perf.baselines, |key| matches!(key, Placeholder::Gpu).then(|| name.clone())))
    }

    pub fn baseline(&self, hardware: &str) -> Result<Cases> {
        let file = self.baseline_file(hardware);
        if file.exists() { read_metrics(&file) } else { Ok(Cases::new()) }
    }

    pub fn store_baseline(&self, hardware: &str, cases: Cases) -> Result<()> {
        let file = self.baseline_file(hardware);
        std::fs::create_dir_all(file.parent().unwrap_or(&self.root))
            .or_machine(|| format!("write {}", file.display()))?;
        replace_file(&file, |text| text.write_all(Metrics::new(cases).to_text().as_bytes()))
    }
}
