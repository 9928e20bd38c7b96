//! Lets the caller cancel the pipeline by closing its stdin. The bot needs this, because it cannot
//! signal a pipeline that runs as another user or in a container.

use std::io;

use crate::host::debug_log::OrLog;

/// Raises SIGTERM when stdin closes, which also happens if the caller dies.
///
/// The caller must have sent at least one byte. Otherwise a launcher that does not forward stdin
/// would cancel the pipeline at once.
pub fn watch_stdin() {
    std::thread::spawn(|| {
        let bytes_received = io::copy(&mut io::stdin(), &mut io::sink());
        if bytes_received.is_ok_and(|count| count > 0) {
            tracing::debug!("stdin has closed, which cancels the pipeline");
            signal_hook::low_level::raise(libc::SIGTERM).or_log("raise SIGTERM");
        }
    });
}
