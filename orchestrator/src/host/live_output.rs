//! Shows the output of running processes on stderr, for `--stream`.

use std::sync::{Arc, LazyLock, Mutex, Once, Weak};
use std::time::{Duration, Instant};

use super::debug_log::OrLog;
use super::mutex::lock;
use super::streams::{eprint_text, stderr_backlog};
use super::text::LiveLines;

/// How often unfinished lines are looked for.
const TICK_INTERVAL: Duration = Duration::from_millis(200);
/// Output is left out while more than this waits for the console's reader. The rest of stderr's
/// queue is thus kept for ci-run's own messages.
const MAX_BACKLOG_BYTES: usize = 12 << 20;

static SOURCES: Mutex<Vec<Weak<Mutex<LiveLines>>>> = Mutex::new(Vec::new());
static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The output of one process. Writing to it never blocks.
///
/// Lines are queued while their source is locked, which keeps them in order.
pub struct LiveOutput(Arc<Mutex<LiveLines>>);

impl LiveOutput {
    /// `label` goes in front of each line.
    pub fn new(label: &str) -> Self {
        static START_TICKING: Once = Once::new();
        START_TICKING.call_once(|| {
            let thread = std::thread::Builder::new().name("live output".into());
            thread.spawn(tick_forever).or_log("start a thread");
        });
        let lines = Arc::new(Mutex::new(LiveLines::new(label)));
        let mut sources = lock(&SOURCES);
        sources.retain(|source| source.strong_count() > 0);
        sources.push(Arc::downgrade(&lines));
        Self(lines)
    }

    /// The caller must have masked the secrets, since one may be split between two calls.
    pub fn write(&self, masked_output: &[u8]) {
        let mut lines = lock(&self.0);
        if console_is_behind() {
            lines.leave_out(masked_output, EPOCH.elapsed());
        } else {
            show(&lines.push(masked_output, EPOCH.elapsed()));
        }
    }
}

impl Drop for LiveOutput {
    fn drop(&mut self) {
        let mut lines = lock(&self.0);
        show(&lines.flush());
    }
}

/// Shows every unfinished line now, so that none comes after the summary.
pub fn flush_live_output() {
    for source in sources() {
        let mut lines = lock(&source);
        show(&lines.flush());
    }
}

fn tick_forever() {
    loop {
        std::thread::sleep(TICK_INTERVAL);
        if console_is_behind() {
            continue;
        }
        for source in sources() {
            let mut lines = lock(&source);
            show(&lines.tick(EPOCH.elapsed()));
        }
    }
}

fn sources() -> Vec<Arc<Mutex<LiveLines>>> {
    lock(&SOURCES).iter().filter_map(Weak::upgrade).collect()
}

fn console_is_behind() -> bool {
    stderr_backlog() > MAX_BACKLOG_BYTES
}

/// The lines are masked once more, because removing escape sequences can join a secret's halves.
fn show(lines: &str) {
    if !lines.is_empty() {
        eprint_text(lines);
    }
}
