//! The names of the files in a folder of results. No other code spells them.
//!
//! ```text
//! RUN/                      a run, a merge, or one stage of a pipeline
//!   plan.json  report.json  report.html  junit.xml
//!   session-N.log           what a suite's controller printed after a merge or a pipeline
//!   job-N/  job-N.log       a pipeline's job, which is a run folder itself
//!   shared-N/               while a pipeline's jobs share the stage: their plan and their claims
//!   partN/
//!     journal.jsonl  imports.log  session-N.log  server-NAME.log
//!     worker-N/  worker-N.log  worker-N-import-K.log
//!     artifacts/
//! PIPELINE/
//!   pipeline.json  report.html
//!   STAGE/                  a run folder
//! ```

use std::path::{Path, PathBuf};

use crate::plan::format::part_name;

/// A folder of results, which need not exist yet.
///
/// The methods give paths. The constants and the `_name` functions give bare names, which is how
/// journals refer to files.
#[derive(Clone, Copy)]
pub struct RunFolder<'p>(pub &'p Path);

impl RunFolder<'_> {
    pub const PLAN: &'static str = "plan.json";
    pub const REPORT: &'static str = "report.json";
    pub const PAGE: &'static str = "report.html";
    pub const JUNIT: &'static str = "junit.xml";
    pub const PIPELINE: &'static str = "pipeline.json";

    // These are in a part's folder.
    pub const JOURNAL: &'static str = "journal.jsonl";
    pub const ARTIFACTS: &'static str = "artifacts";
    pub const IMPORTS_LOG: &'static str = "imports.log";

    pub fn plan(self) -> PathBuf {
        self.0.join(Self::PLAN)
    }

    pub fn report(self) -> PathBuf {
        self.0.join(Self::REPORT)
    }

    pub fn page(self) -> PathBuf {
        self.0.join(Self::PAGE)
    }

    pub fn junit(self) -> PathBuf {
        self.0.join(Self::JUNIT)
    }

    pub fn pipeline(self) -> PathBuf {
        self.0.join(Self::PIPELINE)
    }

    pub fn part(self, part: usize) -> PathBuf {
        self.0.join(part_name(part))
    }

    /// The N of a folder whose name is `partN`. This is the inverse of [`Self::part`].
    pub fn part_number(folder: &Path) -> Option<usize> {
        let name = folder.file_name()?.to_str()?;
        name.strip_prefix("part")?.parse().ok()
    }

    pub fn job_name(number: usize) -> String {
        format!("job-{number}")
    }

    pub fn job_log_name(number: usize) -> String {
        format!("job-{number}.log")
    }

    pub fn shared_run_name(number: usize) -> String {
        format!("shared-{number}")
    }

    pub fn session_log_name(suite_index: usize) -> String {
        format!("session-{suite_index}.log")
    }

    pub fn server_log_name(server: &str) -> String {
        format!("server-{server}.log")
    }

    pub fn worker_name(number: usize) -> String {
        format!("worker-{number}")
    }

    pub fn worker_log_name(number: usize) -> String {
        format!("worker-{number}.log")
    }

    /// The file that holds the output of one failed import, among those that a worker reports.
    pub fn import_log_name(worker: usize, import: usize) -> String {
        format!("worker-{worker}-import-{import}.log")
    }

    /// Whether this is the name of a job's folder or log, of a shared run, or of a session's log.
    pub fn is_name_of_job_or_session(name: &str) -> bool {
        let stem = name.strip_suffix(".log").unwrap_or(name);
        let number = stem
            .strip_prefix("job-")
            .or_else(|| stem.strip_prefix("shared-"))
            .or_else(|| stem.strip_prefix("session-"));
        number.is_some_and(|number| number.parse::<u32>().is_ok())
    }
}
