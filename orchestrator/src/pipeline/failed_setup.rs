//! Reports a stage that is allowed to fail, and whose set-up or collection did fail.
//!
//! For any other stage, such a failure ends the pipeline before it has run a test. This stage gets
//! a plan without tests and a journal with the fault, so it is judged and reported like the rest.

use super::folder::PipelineFolder;
use crate::error::{Error, Result};
use crate::host::secrets;
use crate::plan::format::Plan;
use crate::project::disk::git::Checkout;
use crate::results::folder::files::pipeline::write_journal;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::journal::record::Record;
use crate::run::prepare::prepared::PreparedPlan;
use crate::run::session::stage_session::Session;

/// Returns `None` for an error that must end the pipeline in any stage: wrong input, a signal, or
/// the end of `global_timeout`.
pub fn tolerable_fault(error: &Error) -> Option<Fault> {
    let message = secrets::mask(&error.message()).into_owned();
    match error {
        Error::Failed(_) => Some(Fault::new(FaultCode::Setup, Severity::Error, message)),
        Error::Machine(_) => Some(Fault::new(FaultCode::Machine, Severity::Machine, message)),
        Error::Input(_) | Error::OutOfTime | Error::Signal(_) => None,
    }
}

/// Writes the run folder of the session's split.
pub fn write_run(
    session: &Session,
    fault: &Fault,
    checkout: Option<Checkout>,
    folder: &PipelineFolder,
) -> Result<()> {
    let name = &session.stage.name;
    let prepared = PreparedPlan::new(session, Plan::without_tests(name))?;
    session.write_unstarted_run(&prepared, None, checkout, &folder.stage_folder(name))?;
    for mut journal in folder.read_journals(name, None)? {
        journal.add(Record::Fault(fault.clone()));
        write_journal(&journal)?;
    }
    Ok(())
}
