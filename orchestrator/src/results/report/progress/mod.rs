//! What standard error shows during a run. A write that fails is dropped: the journals are the record.

mod board;
mod terminal;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressState, ProgressStyle};

use super::text::one_line;
use crate::host::streams;
use crate::plan::format::{Plan, part_name};
use crate::results::journal::record::{Line, Record};
use terminal::QueuedTerminal;

pub use board::Board;

const REDRAW: Duration = Duration::from_millis(250);
const MOST_DRAWS_A_SECOND: u8 = 20;
const MOST_UNWRITTEN_BYTES: usize = 8 << 10;

pub struct Progress {
    board: Arc<Mutex<Board>>,
    /// On a terminal: one bar, which draws the whole board.
    live: Option<ProgressBar>,
    /// Elsewhere: the lines since the last flush.
    unwritten: String,
    /// Say nothing but that a part has to wait.
    pub quiet: bool,
}

impl Progress {
    /// `live` asks for lines that are redrawn, which only a terminal gets.
    pub fn new(plan: &Plan, parts: &[usize], live: bool) -> Self {
        let board = Arc::new(Mutex::new(Board::new(
            plan,
            parts,
            console::colors_enabled_stderr(),
        )));
        let live = (live && !ProgressDrawTarget::stderr().is_hidden()).then(|| {
            let terminal = Box::new(QueuedTerminal::default());
            ProgressBar::with_draw_target(
                None,
                ProgressDrawTarget::term_like_with_hz(terminal, MOST_DRAWS_A_SECOND),
            )
        });
        if let Some(bar) = &live {
            let board = Arc::clone(&board);
            let draw = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
                let (rows, columns) = console::Term::stderr().size();
                let _ = out.write_str(&lock(&board).draw(
                    state.elapsed().as_secs_f64(),
                    rows.into(),
                    columns.into(),
                ));
            };
            bar.set_style(
                ProgressStyle::with_template("{board}")
                    .expect("a valid template")
                    .with_key("board", draw),
            );
            bar.enable_steady_tick(REDRAW);
        }
        Self {
            board,
            live,
            unwritten: String::new(),
            quiet: false,
        }
    }

    pub fn record(&mut self, part: usize, line: &Line) {
        if self.quiet && !matches!(line.record, Record::Waiting { .. }) {
            return;
        }
        let now = self
            .live
            .as_ref()
            .map_or(line.at, |bar| bar.elapsed().as_secs_f64());
        let news = lock(&self.board).record(part, &line.record, now);
        if let Some(news) = news.filter(|news| news.notable || self.live.is_none()) {
            self.say(&news.text);
        }
    }

    pub fn notice(&mut self, part: Option<usize>, text: &str) {
        if self.quiet {
            return;
        }
        self.say(&format!(
            "[{}] {}",
            part.map_or("ci-run".into(), part_name),
            one_line(text)
        ));
        self.flush();
    }

    pub fn flush(&mut self) {
        if !self.unwritten.is_empty() {
            streams::show(&std::mem::take(&mut self.unwritten));
        }
    }

    /// Clears the live lines, to make room for the summary.
    pub fn finish(&mut self) {
        if let Some(bar) = self.live.take() {
            bar.finish_and_clear();
        }
        self.flush();
    }

    fn say(&mut self, text: &str) {
        match &self.live {
            Some(bar) => bar.println(text),
            None => self.unwritten += &format!("{text}\n"),
        }
        if self.unwritten.len() > MOST_UNWRITTEN_BYTES {
            self.flush();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.finish();
    }
}

fn lock(board: &Mutex<Board>) -> MutexGuard<'_, Board> {
    board.lock().unwrap_or_else(PoisonError::into_inner)
}
