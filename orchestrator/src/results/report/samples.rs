//! Reports and logs for the tests of the renderers.

use crate::plan::format::Plan;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::{Attempt, Record};
use crate::results::journal::span::Span;
use crate::results::verdict::samples::{attempt, ended, finish, journal, plan, ran, settled};
use crate::results::verdict::{Report, Scope, judge};
use crate::runners::ending::Ending;

pub fn span(file: &str) -> Span {
    Span {
        file: file.into(),
        start: 0,
        end: 1,
    }
}

/// A log reader whose text names the log, and has an escape sequence and a tab to clean up.
pub fn short_logs(part: Option<&str>, span: &Span) -> String {
    let folder = part.unwrap_or(".");
    format!("\x1b[31mtext\x1b[0m of\n\t{folder}/{}\n", span.file)
}

/// A log reader that always returns 500 lines of noise, followed by "last words".
pub fn long_logs(_part: Option<&str>, _span: &Span) -> String {
    format!("{}last words", "noise noise noise\n".repeat(500))
}

/// The records of an attempt that has its output in `file`, and a log of the server "api".
fn ran_with_logs(id: &str, ending: Ending, file: &str) -> Vec<Record> {
    ended(Attempt {
        output: Some(span(file)),
        server_logs: [("api".into(), span("api.log"))].into(),
        ..attempt(id, ending)
    })
}

/// The report of a run in which most of what can happen did happen.
pub fn eventful_report() -> Report {
    let passing = "a.py::ok";
    let failing = "a.py::K::bad[x::y]";
    let flaky = "a.py::coin";
    let plan = Plan {
        waived: settled("a.py::waived"),
        unimportable: settled("broken.py"),
        skipped_files: settled("gpu.py"),
        ..plan(&[&[passing, failing, flaky], &["b.py::one", "b.py::two"]])
    };

    let first_records = [
        vec![Record::ImportFailed {
            entry: "broken.py".into(),
            output: span("import.log"),
        }],
        ran(passing, Ending::Passed),
        ran_with_logs(failing, Ending::Crashed, "first.log"),
        ran_with_logs(failing, Ending::Failed, "second.log"),
        ran_with_logs(flaky, Ending::TimedOut, "coin.log"),
        ran(flaky, Ending::Passed),
        vec![Record::Leaked {
            by: "server api".into(),
            processes: vec!["77 sleep 60".into()],
        }],
        finish(None),
    ];
    let mut first_part = journal(&plan, 0, &first_records);
    first_part.begin.degraded = Some("no B200 here".into());
    first_part.begin.partial = true;

    let server_fault = Fault {
        output: Some(span("api.log")),
        ..Fault::new(FaultCode::ServerStart, Severity::Error, "api exited")
    };
    let second_records = [
        vec![Record::Fault(server_fault)],
        ran("b.py::one", Ending::NotRun),
        ran("b.py::two", Ending::NotRun),
        finish(None),
    ];
    let second_part = journal(&plan, 1, &second_records);

    judge(&plan, &[first_part, second_part], Scope::Whole)
}

/// The report of a run whose tests all failed, each with its own output and a server's log.
pub fn report_with_failures(count: usize) -> Report {
    let ids: Vec<String> = (0..count).map(|number| format!("t{number}")).collect();
    let ids: Vec<&str> = ids.iter().map(String::as_str).collect();
    let plan = plan(&[&ids]);
    let mut records: Vec<_> = ids
        .iter()
        .map(|id| ran_with_logs(id, Ending::Failed, "log"))
        .collect();
    records.push(finish(None));
    judge(&plan, &[journal(&plan, 0, &records)], Scope::Whole)
}
