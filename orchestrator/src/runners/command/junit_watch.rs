//! Watches a command's JUnit files while it runs, and adds what they say to its result.

use std::io;

use super::judge::{add_cases, describe_failed_cases};
use super::junit_files::{JunitFiles, Snapshot};
use crate::host::locks::path_claims::{PathClaim, RETRY_INTERVAL};
use crate::runners::protocol::{CommandSettings, Done, Reply};

/// The claim on a command's files, and their state before it began.
pub struct JunitWatch<'c> {
    files: JunitFiles<'c>,
    before: Snapshot,
    _claim: PathClaim,
}

impl<'c> JunitWatch<'c> {
    /// Returns `None` for a command without `junit`. `send` tells ci-run of any wait.
    pub fn begin(
        command: &'c CommandSettings,
        send: impl FnMut(&Reply) -> io::Result<()>,
    ) -> io::Result<Option<Self>> {
        let Some(junit) = &command.junit else {
            return Ok(None);
        };
        let files = JunitFiles::new(&command.working_dir, junit);
        Ok(Some(Self {
            _claim: wait_for_claim(&files, junit, send)?,
            before: files.snapshot(),
            files,
        }))
    }

    /// Call this when all of the command's processes have exited. It prints the failed cases.
    pub fn finish(self, done: Done) -> Done {
        let done = add_cases(done, self.files.read_written_since(&self.before));
        eprint!("{}", describe_failed_cases(&done.cases));
        done
    }
}

/// Waits until no other command on this machine may write these files. Otherwise one command's
/// failed cases could be replaced by another's passes. The test's timeout is paused meanwhile.
fn wait_for_claim(
    files: &JunitFiles,
    junit: &str,
    mut send: impl FnMut(&Reply) -> io::Result<()>,
) -> io::Result<PathClaim> {
    let mut has_waited = false;
    loop {
        let claim = files.try_claim();
        if let Some(claim) = claim.map_err(|error| io::Error::other(error.message()))? {
            if has_waited {
                send(&Reply::Began)?;
            }
            claim.share_with_children()?;
            return Ok(claim);
        }
        if !has_waited {
            let reason = format!("another command that writes {junit}");
            send(&Reply::Waiting { reason })?;
            has_waited = true;
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}
