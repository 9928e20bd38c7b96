//! Reads metrics files, and keeps the baselines.

use std::path::{Path, PathBuf};

use crate::error::{OrMachine, Result};
use crate::host::files::{is_absent, read_own_text, replace_file, shown};
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::metrics::{Cases, Metrics};
use crate::project::syntax::template::expand_names;

pub fn read_metrics(file: &Path) -> Result<Cases> {
    Ok(Metrics::parse(
        &shown(file, &std::env::current_dir().unwrap_or_default()),
        &read_own_text(file)?,
    )?
    .cases)
}

impl Project {
    /// `stage` may be one of its splits.
    pub fn baseline_file(&self, stage: &str, hardware: &str) -> PathBuf {
        let stage = self.config.base_name(stage);
        // The names may come from another machine's report.
        let plain = |name: &str| {
            name.replace(
                |letter: char| !letter.is_ascii_alphanumeric() && letter != '_',
                "-",
            )
        };
        self.root
            .join(expand_names(&self.config.perf.baselines, |key| {
                Some(plain(if key == "gpu" { hardware } else { stage }))
            }))
    }

    /// What the gate compares with.
    pub fn baseline(&self, stage: &Stage, hardware: &str) -> Result<Cases> {
        match self.mistyped_baselines() {
            Some(error) => Err(error.into()),
            None => read_baseline(&self.baseline_file(&stage.base, hardware)),
        }
    }

    /// Those that exist of a stage's, for its GPU and for any processor. Other files may lie beside them.
    pub fn baseline_files(&self, stage: &Stage) -> impl Iterator<Item = PathBuf> + use<> {
        let of_cpu = glob::Pattern::escape(
            &self
                .baseline_file(&stage.base, "cpu-MODEL")
                .to_string_lossy(),
        );
        let of_gpu = stage
            .config
            .gpu
            .as_ref()
            .map(|gpu| self.baseline_file(&stage.base, gpu));
        let of_cpus = glob::glob(&of_cpu.replace("cpu-MODEL", "cpu-*"))
            .into_iter()
            .flatten()
            .flatten();
        of_cpus.chain(of_gpu.filter(|file| !is_absent(file)))
    }
}

pub fn read_baseline(file: &Path) -> Result<Cases> {
    if is_absent(file) {
        Ok(Cases::new())
    } else {
        read_metrics(file)
    }
}

pub fn store_baseline(file: &Path, cases: Cases) -> Result<()> {
    std::fs::create_dir_all(file.parent().unwrap_or(file))
        .or_machine(|| format!("write {}", file.display()))?;
    replace_file(file, |text| {
        text.write_all(Metrics::new(cases).to_text().as_bytes())
    })
}
