//! The benchmarks in the journals, and what must be said of them although the run may be green.

use super::evidence::Evidence;
use crate::journal::record::{Fault, Record, Severity};
use crate::perf::compare::Verdict;
use crate::perf::sampling::Benchmark;

pub fn gather(evidence: &Evidence) -> Vec<Benchmark> {
    let lines = evidence.parts().flat_map(|part| &part.journal.lines);
    let mut found: Vec<Benchmark> = Vec::from_iter(lines.filter_map(|line| match &line.record {
        Record::End(attempt) => attempt.benchmark.as_deref().cloned(),
        _ => None,
    }));
    found.sort_by(|a, b| a.test.cmp(&b.test));
    found
}

pub fn warnings(benchmarks: &[Benchmark]) -> Vec<Fault> {
    let all = || benchmarks.iter().flat_map(|benchmark| &benchmark.comparisons);
    let mut faults: Vec<_> = Vec::from_iter(all().filter_map(|one| {
        let (code, words) = match one.verdict {
            _ if one.is_bad() && one.soft => ("regression", "REGRESSION DETECTED"),
            Verdict::Inconclusive => ("inconclusive", "too noisy to judge"),
            _ => return None,
        };
        Some(Fault::new(code, Severity::Warning, format!("{words}: {} {one}", one.case)))
    }));
    let unjudged = all().filter(|one| one.verdict == Verdict::New).count();
    if let Some(first) = benchmarks.first().filter(|_| unjudged > 0) {
        let message = format!(
            "{unjudged} of {} metrics have no baseline for {}, and were not judged; `ci-run perf accept` stores one",
            all().count(),
            first.hardware
        );
        faults.push(Fault::new("no-baseline", Severity::Warning, message));
    }
    faults
}
