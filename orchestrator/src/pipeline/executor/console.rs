//! Standard error while a pipeline runs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::host::streams::say;
use crate::results::report::{one_line, summary, totals};
use crate::results::verdict::{Outcome, Report};

#[derive(Default)]
pub struct Console {
    /// With `--detailed-log`: how much of each job's log has been shown.
    relayed: Option<HashMap<PathBuf, u64>>,
}

impl Console {
    pub fn new(detailed: bool) -> Self {
        Self {
            relayed: detailed.then(HashMap::new),
        }
    }

    /// Shows the log's new whole lines.
    pub fn relay(&mut self, job: &str, log: &Path) {
        let (Some(relayed), Ok(mut file)) = (&mut self.relayed, File::open(log)) else {
            return;
        };
        let (shown, mut bytes) = (relayed.entry(log.to_owned()).or_default(), Vec::new());
        file.seek(SeekFrom::Start(*shown))
            .and_then(|_| file.read_to_end(&mut bytes))
            .ok();
        bytes.truncate(
            bytes
                .iter()
                .rposition(|&byte| byte == b'\n')
                .map_or(0, |last| last + 1),
        );
        *shown += bytes.len() as u64;
        String::from_utf8_lossy(&bytes)
            .lines()
            .for_each(|line| say(&format!("[{job}] {}", one_line(line))));
    }

    pub fn stage_ended(report: &Report, folder: &Path) {
        let has_news =
            !report.faults.is_empty() || report.totals.keys().any(|outcome| outcome.is_failure());
        let is_flaky = report.totals.contains_key(&Outcome::Flaky);
        match has_news || is_flaky || !report.leaks.is_empty() {
            true => say(summary(report, folder).trim_end()),
            false => say(&format!("{}: {}", report.stage, totals(&report.totals))),
        }
    }
}
