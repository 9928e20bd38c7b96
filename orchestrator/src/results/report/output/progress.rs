//! Shows a run's progress on stderr. Failed writes are ignored, because the journals hold the
//! lasting record.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};

use super::terminal::QueuedTerminal;
use crate::host::mutex::lock;
use crate::host::streams;
use crate::host::text::one_line;
use crate::plan::format::{Plan, part_name};
use crate::results::journal::record::{Line, Record};
use crate::results::report::console::board::Board;
use crate::results::report::console::colour::Colouring;

const REDRAW_INTERVAL: Duration = Duration::from_millis(250);
const MAX_DRAWS_PER_SECOND: u8 = 20;
const MAX_BUFFERED_BYTES: usize = 8 << 10;

/// The progress display. A terminal gets live lines that are redrawn, with notable events above
/// them. Any other stderr gets a line for each event.
pub struct Progress {
    /// The board is shared with the thread that redraws the live lines.
    board: Arc<Mutex<Board>>,
    /// On a terminal, a single indicatif bar draws all the live lines.
    live_bar: Option<ProgressBar>,
    /// Without live lines, output is collected here until the next flush.
    buffer: String,
    /// Show nothing except that a part has to wait.
    pub quiet: bool,
    /// Leave out the lines of green tests.
    pub hides_passes: bool,
}

impl Progress {
    /// `part_numbers` are the parts of the plan that run here. Even with `wants_live_lines`, only a
    /// terminal gets them.
    pub fn new(plan: &Plan, part_numbers: &[usize], wants_live_lines: bool) -> Self {
        let colouring = Colouring::on_if(console::colors_enabled_stderr());
        let board = Arc::new(Mutex::new(Board::new(plan, part_numbers, colouring)));
        let has_live_lines = wants_live_lines && !ProgressDrawTarget::stderr().is_hidden();
        let live_bar = has_live_lines.then(|| start_live_bar(Arc::clone(&board)));
        Self {
            board,
            live_bar,
            buffer: String::new(),
            quiet: false,
            hides_passes: false,
        }
    }

    /// Changes the tests that the progress lines count.
    pub fn change_board(&self, change: impl FnOnce(&mut Board)) {
        change(&mut crate::host::mutex::lock(&self.board));
    }

    /// Shows a line that was added to the journal of `part`.
    pub fn record(&mut self, part: usize, line: &Line) {
        if self.quiet && !matches!(line.record, Record::Waiting { .. }) {
            return;
        }
        // The live lines are drawn by the bar's clock, so events must be timed by that clock too.
        let now = match &self.live_bar {
            Some(bar) => bar.elapsed().as_secs_f64(),
            None => line.at,
        };
        // The lock must be released before printing, which redraws the board and so locks it again.
        let log_line = lock(&self.board).record(part, &line.record, now);
        if let Some(log_line) = log_line
            && (log_line.is_notable || self.live_bar.is_none())
            && !(log_line.is_of_green_test && self.hides_passes)
        {
            self.print_line(&log_line.text);
        }
    }

    /// Shows a message at once. It is about one part, or with `None` about the whole run.
    pub fn notice(&mut self, part: Option<usize>, text: &str) {
        if self.quiet {
            return;
        }
        let source = part.map_or("ci-run".into(), part_name);
        self.print_line(&format!("[{source}] {}", one_line(text)));
        self.flush();
    }

    pub fn flush(&mut self) {
        if !self.buffer.is_empty() {
            streams::eprint_text(&std::mem::take(&mut self.buffer));
        }
    }

    /// Clears the live lines, to make room for the summary.
    pub fn finish(&mut self) {
        if let Some(bar) = self.live_bar.take() {
            bar.finish_and_clear();
        }
        self.flush();
    }

    fn print_line(&mut self, text: &str) {
        match &self.live_bar {
            Some(bar) => bar.println(text),
            None => self.buffer += &format!("{text}\n"),
        }
        if self.buffer.len() > MAX_BUFFERED_BYTES {
            self.flush();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.finish();
    }
}

/// Starts a bar whose only content is the board, and which a background thread keeps redrawing.
fn start_live_bar(board: Arc<Mutex<Board>>) -> ProgressBar {
    let terminal = Box::new(QueuedTerminal::default());
    let target = ProgressDrawTarget::term_like_with_hz(terminal, MAX_DRAWS_PER_SECOND);
    let bar = ProgressBar::with_draw_target(None, target);

    let draw_board = move |state: &ProgressState, frame: &mut dyn fmt::Write| {
        let (rows, columns) = console::Term::stderr().size();
        let now = state.elapsed().as_secs_f64();
        let lines = lock(&board).draw(now, rows.into(), columns.into());
        let _ = frame.write_str(&lines);
    };
    let style = ProgressStyle::with_template("{board}")
        .expect("a valid template")
        .with_key("board", draw_board);
    bar.set_style(style);
    bar.enable_steady_tick(REDRAW_INTERVAL);
    bar
}
