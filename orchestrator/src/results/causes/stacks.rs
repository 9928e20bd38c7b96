//! Reads the stacks in a test's output: those of Python, of its faulthandler, of pytest, and
//! Rust's panics.

use std::sync::LazyLock;

use regex::Regex;

use crate::runners::frame::Frame;

/// A path with one of these in it belongs to pytest, or to ci-run's own Python.
const RUNNER_PATHS: [&str; 9] = [
    "/_pytest/",
    "/pluggy/",
    "/pytest/__main__.py",
    "/pytest-worker/",
    "/ci_run_pytest/",
    "/ci_run_script/",
    "/ci_run_recorder/",
    "/runpy.py",
    "<frozen runpy>",
];

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static DUMPED_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"File "(?<file>[^"]+)", line (?<line>[0-9]+) in (?<function>\S+)\s*$"#)
});
static TRACEBACK_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    regex(r#"File "(?<file>[^"]+)", line (?<line>[0-9]+), in (?<function>\S+)\s*$"#)
});
static PYTEST_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    regex(r"^(?<file>[^\s:]+\.py):(?<line>[0-9]+):(?: in (?<function>\S+)| \w+)?\s*$")
});
static PANIC: LazyLock<Regex> =
    LazyLock::new(|| regex(r" panicked at (?<file>[^\s:]+):(?<line>[0-9]+):"));
/// The line before the frames of one exception, or of one thread.
static START_OF_STACK: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\(most recent call (?:first|last)\):\s*$|^_{3,} .* _{3,}$"));

/// The stacks in the output, each with its outermost call first. The stack that most likely
/// explains the failure comes first.
pub fn stacks_in(output: &str) -> Vec<Vec<Frame>> {
    let mut stacks = vec![Stack::default()];
    let mut has_crashed = false;
    for line in output.lines() {
        has_crashed |= line.contains("Fatal Python error");
        if START_OF_STACK.is_match(line) {
            stacks.push(Stack {
                is_of_crashed_thread: has_crashed && line.contains("Current thread"),
                frames: Vec::new(),
            });
        } else if let Some(frame) = parse(&PANIC, line) {
            stacks.push(Stack {
                is_of_crashed_thread: false,
                frames: vec![frame],
            });
        } else if let Some(stack) = stacks.last_mut() {
            stack.add(line);
        }
    }
    // The last exception is the one that ended the test, and a dump ends with the main thread.
    stacks.reverse();
    stacks.sort_by_key(|stack| !stack.is_of_crashed_thread);
    stacks.into_iter().map(|stack| stack.frames).collect()
}

#[derive(Default)]
struct Stack {
    is_of_crashed_thread: bool,
    frames: Vec<Frame>,
}

impl Stack {
    fn add(&mut self, line: &str) {
        if let Some(frame) = parse(&DUMPED_FRAME, line) {
            self.frames.insert(0, frame);
        } else {
            let frame = parse(&TRACEBACK_FRAME, line).or_else(|| parse(&PYTEST_FRAME, line));
            self.frames.extend(frame);
        }
    }
}

fn parse(pattern: &Regex, line: &str) -> Option<Frame> {
    let captures = pattern.captures(line)?;
    let function = captures.name("function");
    Some(Frame {
        file: captures["file"].to_owned(),
        line: captures["line"].parse().ok()?,
        function: function.map_or("", |name| name.as_str()).to_owned(),
        code: String::new(),
    })
}

/// Whether the file is a runner's, or that of a library which an installer has put there.
pub fn is_foreign(file: &str) -> bool {
    is_of_runner(file) || file.contains("/site-packages/") || file.contains("/dist-packages/")
}

fn is_of_runner(file: &str) -> bool {
    RUNNER_PATHS.iter().any(|path| file.contains(path))
}

/// Leaves the frames of pytest and of ci-run out of the stacks of a hang or a crash. A thread's
/// innermost frame always stays, since the runner itself may be what hangs.
pub fn without_runner_frames(output: String) -> String {
    if !output.contains("(most recent call first)") {
        return output;
    }
    let mut kept = String::new();
    let mut is_innermost = true;
    for line in output.split_inclusive('\n') {
        let frame = parse(&DUMPED_FRAME, line);
        if is_innermost
            || !frame
                .as_ref()
                .is_some_and(|frame| is_of_runner(&frame.file))
        {
            kept += line;
        }
        is_innermost = frame.is_none();
    }
    kept
}
