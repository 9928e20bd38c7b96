//! GitHub's workflow commands for errors and warnings.

use super::finding::{Finding, Stage};
use super::text::{printable, shortened};
use crate::error::Diagnostic;
use crate::runners::test_id::TestId;

/// GitHub keeps this many errors of a step, and as many warnings.
const KEPT: usize = 10;
/// Its runner cuts a message at 4,096 characters, and the end is what matters.
const MESSAGE_BYTES: usize = 3800;
const TITLE_BYTES: usize = 200;

/// A file as the repository names it, and a line where one is known.
pub type Place = (String, Option<u32>);

/// `locate` finds a test from its id and output.
pub fn of_stages(stages: &[Stage], locate: &dyn Fn(&TestId, &str) -> Option<Place>) -> String {
    let (errors, warnings): (Vec<_>, Vec<_>) = Finding::all(stages)
        .into_iter()
        .partition(|(_, found)| found.is_red());
    let annotate = |level: &str, &(stage, found): &(Stage, Finding)| {
        let output = found.output(stage.logs);
        let place = match found {
            Finding::Test(row) => locate(&row.id, &output),
            _ => None,
        };
        let title = format!(
            "{} in {}: {}",
            found.kind(),
            stage.report.stage,
            found.name()
        );
        command(
            level,
            place,
            &title,
            &format!("{}\n\n{output}", found.reason()),
        )
    };
    limited("error", &errors, annotate) + &limited("warning", &warnings, annotate)
}

/// `locate` turns a file's name into the repository's name for it.
pub fn of_diagnostics(
    diagnostics: &[Diagnostic],
    locate: &dyn Fn(&str) -> Option<String>,
) -> String {
    limited("error", diagnostics, |level, diagnostic| {
        let location = diagnostic.location.as_ref();
        let place = location
            .and_then(|at| Some((locate(&at.file)?, Some(at.line).filter(|&line| line > 0))));
        command(level, place, "ci-run", &diagnostic.to_string())
    })
}

/// The last one that GitHub keeps says how many more there are.
fn limited<T>(level: &str, items: &[T], annotate: impl Fn(&str, &T) -> String) -> String {
    let shown = if items.len() > KEPT {
        KEPT - 1
    } else {
        items.len()
    };
    let mut text: String = items[..shown]
        .iter()
        .map(|item| annotate(level, item))
        .collect();
    if shown < items.len() {
        text += &command(
            level,
            None,
            "ci-run",
            &format!("and {} more {level}s", items.len() - shown),
        );
    }
    text
}

fn command(level: &str, place: Option<Place>, title: &str, message: &str) -> String {
    let data = |text: &str| printable(text).replace('%', "%25").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let place = match place {
        Some((file, Some(line))) => format!("file={},line={line},", property(&file)),
        Some((file, None)) => format!("file={},", property(&file)),
        None => String::new(),
    };
    // The runner makes no annotation of an empty message.
    let message = if message.trim().is_empty() {
        title
    } else {
        message.trim()
    };
    let (title, message) = (
        shortened(title, TITLE_BYTES),
        shortened(&printable(message), MESSAGE_BYTES),
    );
    format!(
        "::{level} {place}title={}::{}\n",
        property(&title),
        data(&message)
    )
}

/// The line of the first frame in `file`, in pytest's traceback or in Python's own.
pub fn line_in(file: &str, output: &str) -> Option<u32> {
    output.lines().find_map(|line| {
        let (before, after) = line.split_once(file)?;
        let number = after
            .strip_prefix(':')
            .filter(|_| before.is_empty() || before.ends_with('/'));
        let number = number.or_else(|| {
            after
                .strip_prefix("\", line ")
                .filter(|_| before.ends_with(['"', '/']))
        })?;
        number.split([':', ',']).next()?.parse().ok()
    })
}

/// Where a Rust test panicked.
pub fn panic_in(output: &str) -> Option<(&str, u32)> {
    let mut words = output.split_once(" panicked at ")?.1.split(':');
    Some((words.next()?, words.next()?.parse().ok()?))
}
