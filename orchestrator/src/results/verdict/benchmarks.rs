//! The benchmarks in the journals, and what must be said of them although the run may be green.

use super::evidence::Evidence;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::Record;
use crate::results::perf::compare::Verdict;
use crate::results::perf::sampling::Benchmark;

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
    let all = || {
        benchmarks
            .iter()
            .flat_map(|benchmark| &benchmark.comparisons)
    };
    let mut faults = Vec::new();
    for benchmark in benchmarks {
        let mut warn = |code, message| faults.push(Fault::new(code, Severity::Warning, message));
        for one in benchmark
            .comparisons
            .iter()
            .filter(|one| one.is_bad() && one.soft)
        {
            warn(
                FaultCode::Regression,
                format!("REGRESSION DETECTED: {} {one}", one.case),
            );
        }
        // Noise takes all of a test's metrics at once, and a line for each would bury a regression.
        let mut unclear = benchmark
            .comparisons
            .iter()
            .filter(|one| one.verdict == Verdict::Inconclusive);
        if let Some(one) = unclear.next() {
            let more = match unclear.count() {
                0 => String::new(),
                count => format!("; and {count} more of this test, in report.json"),
            };
            warn(
                FaultCode::Inconclusive,
                format!("too noisy to judge: {} {one}{more}", one.case),
            );
        }
    }
    let unjudged = all().filter(|one| one.verdict == Verdict::New).count();
    if let Some(first) = benchmarks.first().filter(|_| unjudged > 0) {
        let message = format!(
            "{unjudged} of {} metrics have no baseline for {}, and were not judged; `ci-run perf accept` stores one",
            all().count(),
            first.hardware
        );
        faults.push(Fault::new(
            FaultCode::NoBaseline,
            Severity::Warning,
            message,
        ));
    }
    faults
}
