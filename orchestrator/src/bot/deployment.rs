//! Sets the bot up for a repository on GitHub, as a webhook server or for one Actions job.

use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use super::github::{Credentials, GitHub};
use super::repository::GitHubRepository;
use super::rules::delivery;
use super::rules::request::Request;
use super::secrets::WEBHOOK_SECRET_VARIABLE;
use super::service::{Service, WebhookSettings, catch_up, one_shot, server};
use super::state_folder::StateFolder;
use crate::error::{Error, OrMachineFault, Result, exit};
use crate::host::files::read_text;
use crate::host::signals;
use crate::project::config::{Bot, Config};

/// Which repository the bot serves, and where it keeps its state.
pub struct Deployment {
    /// `OWNER/NAME`.
    pub repository: String,
    pub api_url: String,
    /// The folder that holds a sub-folder for each repository. `None` is `~/.local/state/ci-run`.
    pub state_root: Option<PathBuf>,
    /// A file whose `bot:` section replaces the default branch's policy.
    pub policy_file: Option<PathBuf>,
}

impl Deployment {
    /// Serves the webhook until a signal arrives. `on_listening` receives the server's address.
    pub fn serve(
        &self,
        address: &str,
        max_runs: NonZeroUsize,
        on_listening: impl FnOnce(SocketAddr) -> Result<()>,
    ) -> Result<()> {
        let settings = WebhookSettings {
            secret: webhook_secret()?,
            repository: self.repository.clone(),
        };
        let service = self.open_service()?;
        let listener =
            TcpListener::bind(address).or_machine_fault(|| format!("listen on {address}"))?;
        catch_up::initialize_cursor(&service)?;

        // Whoever learns the address may stop the bot at once, so catch signals from here on. The
        // server is told of a signal that came before it started.
        signals::listen(|_| false)?;
        on_listening(listener.local_addr().or_machine_fault(|| "listen")?)?;
        server::serve(&service, listener, settings, max_runs)
    }

    /// Answers this Actions job's event if that needs no GPU runner. Returns whether a job on a GPU
    /// runner must follow.
    pub fn admit_event(&self) -> Result<bool> {
        let request = self.read_actions_event()?;
        let service = self.open_service()?;
        match request {
            Some(request) => one_shot::admit(&service, request),
            None => Ok(false),
        }
    }

    /// Carries out this Actions job's event, and returns the exit code for the job.
    pub fn act_on_event(&self) -> Result<u8> {
        let request = self.read_actions_event()?;
        let service = self.open_service()?;
        match request {
            Some(request) => one_shot::act(&service, request),
            None => Ok(exit::GREEN),
        }
    }

    /// Returns the request in the event that started this Actions job, if it holds one.
    fn read_actions_event(&self) -> Result<Option<Request>> {
        let event_name = actions_variable("GITHUB_EVENT_NAME")?;
        let path = actions_variable("GITHUB_EVENT_PATH")?;
        let event = read_text(path.as_ref())?;
        delivery::parse_event(&event_name, event.as_bytes(), &self.repository)
            .map_err(|cause| Error::input(format!("{path} is no {event_name} event: {cause}")))
    }

    fn open_service(&self) -> Result<Service<'static>> {
        check_repository_name(&self.repository)?;
        // A pull request's code may run as the bot's user. This keeps it from reading the token out
        // of this process's environment or memory, through /proc or ptrace.
        set_dumpable_behavior(DumpableBehavior::NotDumpable)
            .or_machine_fault(|| "hide the token")?;

        let folder = self.state_folder()?;
        let credentials = Credentials::from_environment()?;
        let github = GitHub::new(&self.api_url, &self.repository, credentials);
        let repository = GitHubRepository::new(github, folder.mirror());
        Service::open(Box::new(repository), &folder, self.read_policy_file()?)
    }

    fn state_folder(&self) -> Result<StateFolder> {
        let root = match &self.state_root {
            Some(root) => root.clone(),
            None => {
                let home = std::env::home_dir().ok_or_else(|| Error::input("give --state"))?;
                home.join(".local/state/ci-run")
            }
        };
        let name = self.repository.to_lowercase().replace('/', "+");
        Ok(StateFolder(root.join(name)))
    }

    fn read_policy_file(&self) -> Result<Option<Bot>> {
        let Some(file) = &self.policy_file else {
            return Ok(None);
        };
        let policy = Config::parse_bot(&file.display().to_string(), &read_text(file)?)?;
        Ok(Some(policy))
    }
}

/// A blank secret is refused, since anybody could sign a delivery with it.
fn webhook_secret() -> Result<String> {
    let secret = std::env::var(WEBHOOK_SECRET_VARIABLE).unwrap_or_default();
    if secret.trim().is_empty() {
        return Err(Error::input(format!(
            "set {WEBHOOK_SECRET_VARIABLE} to the webhook's secret"
        )));
    }
    Ok(secret)
}

fn actions_variable(name: &str) -> Result<String> {
    std::env::var(name)
        .map_err(|_| Error::input(format!("{name} is not set: this is no Actions job")))
}

/// The name goes unescaped into URLs and into the state folder's path, so it must hold no further
/// slash, and no other character with a meaning there.
fn check_repository_name(repository: &str) -> Result<()> {
    if let Some((owner, name)) = repository.split_once('/')
        && is_plain_name(owner)
        && is_plain_name(name)
    {
        return Ok(());
    }
    Err(Error::input(format!(
        "--repo {repository}: write OWNER/NAME"
    )))
}

fn is_plain_name(name: &str) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "-_.".contains(character);
    !name.is_empty() && name.chars().all(is_allowed)
}
