//! Reads and writes metrics files, including the baselines that benchmarks are compared with.

use std::path::{Path, PathBuf};

use super::project::Project;
use crate::error::{OrMachineFault, Result};
use crate::host::files::{display_relative, is_absent, read_generated_text, replace_file};
use crate::project::config::stage::Stage;
use crate::project::metrics::{Cases, Metrics};
use crate::project::syntax::template::expand_names;

impl Project {
    /// The path of a stage's baseline on this hardware. All splits of a stage share one baseline,
    /// so `stage` may be the name of a split.
    pub fn baseline_file(&self, stage: &str, hardware: &str) -> PathBuf {
        let stage = self.config.base_name(stage);
        let path = expand_names(&self.config.perf.baselines, |placeholder| {
            let name = if placeholder == "gpu" {
                hardware
            } else {
                stage
            };
            Some(safe_for_path(name))
        });
        self.root.join(path)
    }

    /// The baseline that the performance gate compares the stage's results with.
    pub fn baseline(&self, stage: &Stage, hardware: &str) -> Result<Cases> {
        if let Some(error) = self.mistyped_baselines() {
            return Err(error.into());
        }
        read_baseline(&self.baseline_file(&stage.base, hardware))
    }

    /// The stage's existing baselines: those for any model of CPU, and then the one for its GPU.
    ///
    /// The folder is not simply listed, because it may hold unrelated files too.
    pub fn baseline_files(&self, stage: &Stage) -> impl Iterator<Item = PathBuf> + use<> {
        // The wildcard is put in last, because `baseline_file` and `escape` would both change it.
        let cpu_path = self.baseline_file(&stage.base, "cpu-MODEL");
        let cpu_glob =
            glob::Pattern::escape(&cpu_path.to_string_lossy()).replace("cpu-MODEL", "cpu-*");
        let cpu_files = glob::glob(&cpu_glob).into_iter().flatten().flatten();

        let gpu = stage.config.gpu.as_ref();
        let gpu_file = gpu.map(|gpu| self.baseline_file(&stage.base, gpu));
        cpu_files.chain(gpu_file.filter(|file| !is_absent(file)))
    }
}

/// Names may come from another machine's report, so they must not be able to leave the folder.
fn safe_for_path(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
}

pub fn read_metrics(file: &Path) -> Result<Cases> {
    let name = display_relative(file, &std::env::current_dir().unwrap_or_default());
    let metrics = Metrics::parse(&name, &read_generated_text(file)?)?;
    Ok(metrics.cases)
}

/// A missing file is an empty baseline.
pub fn read_baseline(file: &Path) -> Result<Cases> {
    if is_absent(file) {
        Ok(Cases::new())
    } else {
        read_metrics(file)
    }
}

/// Replaces the file atomically, and creates its folder if necessary.
pub fn store_baseline(file: &Path, cases: Cases) -> Result<()> {
    let folder = file.parent().unwrap_or(file);
    std::fs::create_dir_all(folder).or_machine_fault(|| format!("write {}", file.display()))?;
    let text = Metrics::new(cases).to_text();
    replace_file(file, |writer| writer.write_all(text.as_bytes()))
}
