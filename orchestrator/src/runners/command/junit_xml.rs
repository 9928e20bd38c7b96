//! Reads the cases of a JUnit file, as CTest, GoogleTest, pytest and most other tools write it.

use roxmltree::{Document, Node};

use crate::host::secrets;
use crate::host::text::{counted, printable, shortened};
use crate::project::syntax::values::parse_finite_number;
use crate::runners::ending::Ending;
use crate::runners::junit_case::JunitCase;

const MAX_LINE_BYTES: usize = 500;
const MAX_OUTPUT_BYTES: usize = 4000;
/// Only this many failed cases keep their output, because every journal and report holds it.
const MAX_CASES_WITH_OUTPUT: usize = 100;

/// What the JUnit files of one attempt say.
#[derive(Default)]
pub struct JunitResults {
    pub cases: Vec<JunitCase>,
    /// The reasons, apart from failed cases, why the files do not show a pass.
    pub problems: Vec<String>,
}

impl JunitResults {
    /// `name` is the file's name, for messages.
    pub fn add_file(&mut self, name: &str, xml: &str) {
        if let Err(problem) = self.add_cases(xml) {
            self.problems
                .push(format!("the JUnit file {name} {problem}"));
        }
    }

    /// An error completes the sentence "the JUnit file ...".
    fn add_cases(&mut self, xml: &str) -> Result<(), String> {
        // Tools copy a test's output into the file, with colour codes that XML forbids.
        let xml = printable(xml);
        if xml.trim().is_empty() {
            return Err("is empty".into());
        }
        let document = Document::parse(xml.trim_start())
            .map_err(|cause| format!("is not valid XML: {cause}"))?;

        let mut with_output = self
            .cases
            .iter()
            .filter_map(|case| case.output.as_ref())
            .count();
        let first_new = self.cases.len();
        for element in document.descendants().filter(|node| is(node, "testcase")) {
            let mut case = read_case(element);
            if case.outcome.is_red() && with_output < MAX_CASES_WITH_OUTPUT {
                case.output = output_of(element);
                with_output += 1;
            }
            self.cases.push(case);
        }

        let new_cases = &self.cases[first_new..];
        let suite_failures = document.descendants().map(failures_of_suite).max();
        let suite_failures = suite_failures.unwrap_or(0);
        if suite_failures > 0 && !new_cases.iter().any(|case| case.outcome.is_red()) {
            let count = counted(suite_failures, "failure");
            return Err(format!("reports {count} outside its cases"));
        }
        if new_cases.is_empty() {
            return Err("has no case".into());
        }
        Ok(())
    }
}

/// Compares the element's name, in any namespace.
fn is(node: &Node, name: &str) -> bool {
    node.tag_name().name() == name
}

fn is_failure(node: &Node) -> bool {
    is(node, "failure") || is(node, "error")
}

/// The failures that a suite counts, or holds directly. Any other node has none.
fn failures_of_suite(node: Node) -> usize {
    if !is(&node, "testsuite") && !is(&node, "testsuites") {
        return 0;
    }
    let count = |attribute| node.attribute(attribute)?.trim().parse::<usize>().ok();
    let direct = node.children().filter(is_failure).count();
    let counts = [count("failures"), count("errors")];
    counts.into_iter().flatten().fold(direct, usize::max)
}

fn read_case(element: Node) -> JunitCase {
    let failure = element.children().find(is_failure);
    let skip = element.children().find(|child| is(child, "skipped"));
    let status = element.attribute("status").unwrap_or_default();
    let has_failed = failure.is_some()
        || matches!(status, "fail" | "failed")
        || skip.is_some_and(|skip| ctest_could_not_run(element, skip));
    let outcome = if has_failed {
        Ending::Failed
    } else if skip.is_some() || matches!(status, "notrun" | "disabled" | "skipped") {
        Ending::Skipped
    } else {
        Ending::Passed
    };
    let seconds = element.attribute("time").and_then(parse_finite_number);
    JunitCase {
        class: as_line(element.attribute("classname").unwrap_or_default()),
        name: as_line(element.attribute("name").unwrap_or_default()),
        outcome,
        duration_s: seconds.unwrap_or(0.0).max(0.0),
        reason: failure.or(skip).and_then(message_of),
        output: None,
    }
}

/// CTest fails a test whose program, required file or fixture is missing, but writes it as skipped.
/// The message of a real skip starts with `SKIP_`. GoogleTest's cases, which have a `status` too,
/// are recognised by their `result`.
fn ctest_could_not_run(case: Node, skip: Node) -> bool {
    let message = skip.attribute("message").unwrap_or_default();
    case.attribute("status") == Some("notrun")
        && !case.has_attribute("result")
        && !matches!(message, "" | "Disabled")
        && !message.starts_with("SKIP_")
}

fn message_of(element: Node) -> Option<String> {
    let texts = [element.attribute("message"), element.text()];
    let mut lines = texts.into_iter().flatten().map(as_line);
    lines.find(|line| !line.is_empty())
}

/// What the case printed, and then its tracebacks.
fn output_of(case: Node) -> Option<String> {
    let is_output = |node: &Node| is(node, "system-out") || is(node, "system-err");
    let printed = case.children().filter(is_output);
    let texts: Vec<_> = printed
        .chain(case.children().filter(is_failure))
        .filter_map(|element| element.text())
        .map(str::trim_end)
        .filter(|text| !text.is_empty())
        .collect();
    (!texts.is_empty()).then(|| bounded(&texts.join("\n"), MAX_OUTPUT_BYTES))
}

fn as_line(text: &str) -> String {
    let bounded_text = bounded(text, MAX_LINE_BYTES);
    let lines: Vec<_> = bounded_text.lines().map(str::trim).collect();
    lines.join(" ").trim().to_owned()
}

/// Secrets are masked before the text is cut, since half of one would no longer be recognised.
fn bounded(text: &str, max_bytes: usize) -> String {
    shortened(&printable(&secrets::mask(text)), max_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use Ending::{Failed, Passed, Skipped};

    fn read(xml: &str) -> JunitResults {
        let mut results = JunitResults::default();
        results.add_file("f.xml", xml);
        results
    }

    #[test]
    fn each_tools_cases_get_the_outcome_that_the_tool_gives_them() {
        for (attributes, children, expected) in [
            ("", "", Passed),
            ("", "<failure/>", Failed),
            ("", "<skipped/><error message='in teardown'/>", Failed),
            (
                "",
                "<skipped type='pytest.xfail' message='known'/>",
                Skipped,
            ),
            ("", "<flakyFailure/>", Passed),
            // CTest
            ("status='run'", "<system-out/>", Passed),
            ("status='fail'", "<failure message=''/>", Failed),
            ("status='disabled'", "", Skipped),
            (
                "status='notrun'",
                "<skipped message='SKIP_RETURN_CODE=7'/>",
                Skipped,
            ),
            (
                "status='notrun'",
                "<skipped message='Required Files Missing'/>",
                Failed,
            ),
            // GoogleTest
            ("status='notrun' result='suppressed'", "", Skipped),
            (
                "status='run' result='skipped'",
                "<skipped message='no GPU'/>",
                Skipped,
            ),
        ] {
            let case = format!("<testcase name='t' {attributes}>{children}</testcase>");
            let results = read(&format!(
                "<testsuites><testsuite>{case}</testsuite></testsuites>"
            ));
            assert!(results.problems.is_empty(), "{case}");
            assert_eq!(results.cases[0].outcome, expected, "{case}");
        }
    }

    #[test]
    fn a_failed_case_keeps_its_message_and_output() {
        let results = read(
            "\r\n<?xml version='1.0'?><testsuite xmlns='urn:x'>\
             <testcase classname='A' name='b' time='1.5'>\
             <failure message='a.cc:2&#10;  1 &lt; 0'><![CDATA[trace]]></failure>\
             <system-out>\u{1b}[31mred\u{1b}[0m\r\n</system-out></testcase></testsuite>",
        );
        let case = &results.cases[0];
        assert_eq!(case.full_name(), "A.b");
        assert_eq!(case.duration_s, 1.5);
        assert_eq!(case.reason.as_deref(), Some("a.cc:2 1 < 0"));
        assert_eq!(case.output.as_deref(), Some("red\ntrace"));
    }

    #[test]
    fn a_file_that_shows_no_pass_is_a_problem() {
        for (xml, problem) in [
            (" \n", "is empty"),
            ("<testsuite><testcase name='a'/>", "is not valid XML"),
            ("{}", "is not valid XML"),
            ("<testsuite tests='0'/>", "has no case"),
            (
                "<testsuite errors='1'><testcase/></testsuite>",
                "outside its cases",
            ),
            (
                "<testsuite><error/><testcase/></testsuite>",
                "outside its cases",
            ),
        ] {
            assert!(read(xml).problems[0].contains(problem), "{xml}");
        }
    }
}
