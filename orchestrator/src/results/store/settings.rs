//! Which store a command uses, and for which pull request: from flags, variables and the project.

use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;

use super::pull_request;
use crate::error::{Diagnostic, OrMachineFault, Result};
use crate::host::secrets;
use crate::host::secrets::store_credentials::{LOCATION_VARIABLE, read_variable};
use crate::project::Project;
use crate::project::syntax::store_address::StoreAddress;

/// The global flags about the store. They override the variables and the project file.
#[derive(Default)]
pub struct Flags {
    pub store: Option<String>,
    pub pull_request: Option<String>,
}

struct Settings {
    /// The address from `--store` or the variable. A folder's path is absolute.
    address: Option<StoreAddress>,
    pull_request_flag: Option<String>,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();

/// Call this before any process is started, since it decides which credentials those may get.
pub fn set_flags(flags: Flags) -> Result<()> {
    let variable = read_variable(LOCATION_VARIABLE);
    let address = match (&flags.store, &variable) {
        (Some(text), _) => Some(parse_address("--store", text)?),
        (None, Some(text)) => Some(parse_address(LOCATION_VARIABLE, text)?),
        (None, None) => None,
    };
    // AWS's keys were given for the store even if a flag overrides it.
    for text in [&flags.store, &variable].into_iter().flatten() {
        if StoreAddress::parse(text).is_ok_and(|address| address.is_bucket()) {
            secrets::declare_store_on_s3();
        }
    }
    SETTINGS.get_or_init(|| Settings {
        address,
        pull_request_flag: flags.pull_request,
    });
    Ok(())
}

fn parse_address(source: &str, text: &str) -> Result<StoreAddress> {
    let address = StoreAddress::parse(text)
        .map_err(|cause| Diagnostic::new(format!("{source}: {cause}")).help(StoreAddress::HELP))?;
    anchored(address, Path::new("."))
}

/// Makes a folder's path absolute, starting from `base`.
fn anchored(address: StoreAddress, base: &Path) -> Result<StoreAddress> {
    let StoreAddress::Folder(folder) = address else {
        return Ok(address);
    };
    let folder = std::path::absolute(base.join(folder));
    let folder = folder.or_machine_fault(|| "find the store's folder")?;
    Ok(StoreAddress::Folder(folder))
}

/// Returns `None` if nothing names a store, not even as `none`.
pub fn address(project: Option<&Project>) -> Result<Option<StoreAddress>> {
    if let Some(address) = SETTINGS.get().and_then(|settings| settings.address.clone()) {
        return Ok(Some(address));
    }
    let Some(project) = project else {
        return Ok(None);
    };
    let address = project.config.store_address();
    address
        .map(|address| anchored(address, &project.root))
        .transpose()
}

/// The pull request whose code this process runs, if any.
pub fn pull_request() -> Result<Option<String>> {
    let flag = SETTINGS
        .get()
        .and_then(|settings| settings.pull_request_flag.as_deref());
    if let Some(text) = flag {
        return Ok(pull_request::parse("--pull-request", text)?);
    }
    let read_event = || {
        let bytes = std::fs::read(read_variable("GITHUB_EVENT_PATH")?).ok()?;
        serde_json::from_slice(&bytes).ok()
    };
    Ok(pull_request::detect(&read_variable, &read_event)?)
}

/// The flags that give another ci-run the same store and prefix. Variables would not do: a wrapper
/// may drop them, and a Slurm node cannot read the CI system's files.
pub fn arguments_for_jobs(project: &Project) -> Result<Vec<OsString>> {
    let mut arguments = store_argument()?;
    let uses_store = address(Some(project))?.is_some_and(|address| address != StoreAddress::None);
    if uses_store {
        let name = pull_request()?.unwrap_or(pull_request::NONE.to_owned());
        arguments.push(format!("--pull-request={name}").into());
    }
    Ok(arguments)
}

/// The flags for the bot's pipeline of a pull request, whose own project file may name a store too.
pub fn arguments_for_bot_run(pull_request: Option<u64>) -> Result<Vec<OsString>> {
    let mut arguments = store_argument()?;
    if let Some(number) = pull_request {
        arguments.push(format!("--pull-request={number}").into());
    }
    Ok(arguments)
}

/// `--store`, if the flag or the variable overrides the project file, which the other ci-run reads.
fn store_argument() -> Result<Vec<OsString>> {
    match address(None)? {
        Some(address) => Ok(vec![format!("--store={address}").into()]),
        None => Ok(Vec::new()),
    }
}
