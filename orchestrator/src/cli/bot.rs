//! `ci-run bot`

use std::net::TcpListener;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::PoisonError;

use serde_json::json;

use crate::bot::github::{Credentials, GitHub};
use crate::bot::rules::task::{Message, Request, Task};
use crate::bot::rules::{command, delivery};
use crate::bot::service::webhook::Settings;
use crate::bot::service::{Decision, Local, Remote, Service, act, admit};
use crate::error::{Diagnostic, Error, OrMachine, Result, exit};
use crate::host::files::read_text;
use crate::host::streams::{print, print_json, say};
use crate::project::Project;
use crate::project::config::{Bot, Config};
use crate::project::disk::git;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Act on one comment in this checkout, with no GitHub, and print the replies
    #[command(
        after_help = "Example:\n  ci-run bot comment '/bot run --stage-list \"B200-*\"' --pr 7 --dry-run"
    )]
    Comment(Comment),
    /// Act on the comment or merge group that started this GitHub Actions job
    Event {
        /// Only answer what needs no GPU runner, and print act=true where there is more to do
        #[arg(long)]
        admit: bool,
        #[command(flatten)]
        site: Site,
    },
    /// Serve GitHub's webhook at /webhook, and /health. The secret is in CI_RUN_WEBHOOK_SECRET
    Serve {
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
        listen: String,
        /// How many runs may be under way at once
        #[arg(long, short, value_name = "N", default_value = "1")]
        jobs: NonZeroUsize,
        #[command(flatten)]
        site: Site,
    },
}

#[derive(clap::Args)]
pub struct Comment {
    text: String,
    /// The pull request's number
    #[arg(long, value_name = "N")]
    pr: u64,
    /// What the pull request is compared with, for stages that have `paths`
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Say what would be done
    #[arg(long)]
    dry_run: bool,
    /// Print the replies and statuses as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Site {
    #[arg(long, value_name = "OWNER/NAME", env = "GITHUB_REPOSITORY")]
    repo: String,
    /// For GitHub Enterprise Server, https://HOST/api/v3
    #[arg(
        long,
        value_name = "URL",
        env = "GITHUB_API_URL",
        default_value = "https://api.github.com"
    )]
    api_url: String,
    /// The folder for the queue, checkouts and results [default: ~/.local/state/ci-run]
    #[arg(long, value_name = "DIR", env = "CI_RUN_STATE_DIR")]
    state: Option<PathBuf>,
    /// A file whose `bot:` section is the policy, in place of the default branch's
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(verb: Verb) -> Result<u8> {
    match verb {
        Verb::Comment(args) => comment(&args),
        Verb::Event { admit, site } => event(admit, &site),
        Verb::Serve { listen, jobs, site } => {
            let secret = std::env::var("CI_RUN_WEBHOOK_SECRET")
                .ok()
                .filter(|secret| !secret.trim().is_empty());
            let secret = secret
                .ok_or_else(|| Error::input("set CI_RUN_WEBHOOK_SECRET to the webhook's secret"))?;
            let (forge, folder, policy) = site.open()?;
            let service = Service::open(&forge, &folder, policy)?;
            let listener =
                TcpListener::bind(&listen).or_machine(|| format!("listen on {listen}"))?;
            service.start_cursor()?;
            // Whoever reads the next line may stop the bot at once. `serve` hears of a signal that came before it.
            crate::host::signals::listen(|_| false)?;
            print(&format!(
                "listening on http://{}\n",
                listener.local_addr().or_machine(|| "listen")?
            ))?;
            service
                .serve(
                    listener,
                    Settings {
                        secret,
                        repository: site.repo,
                        jobs: jobs.get(),
                    },
                )
                .map(|()| exit::GREEN)
        }
    }
}

impl Site {
    fn open(&self) -> Result<(Remote, PathBuf, Option<Bot>)> {
        let is_name = |name: &str| {
            !name.is_empty()
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !self
            .repo
            .split_once('/')
            .is_some_and(|(owner, name)| is_name(owner) && is_name(name))
        {
            return Err(Error::input(format!(
                "--repo {}: write OWNER/NAME",
                self.repo
            )));
        }
        // Other processes of this user can then read neither our variables nor our memory.
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)
            .or_machine(|| "hide the token")?;
        let state = self
            .state
            .clone()
            .or_else(|| Some(std::env::home_dir()?.join(".local/state/ci-run")));
        let folder = state
            .ok_or_else(|| Error::input("give --state"))?
            .join(self.repo.to_lowercase().replace('/', "+"));
        let policy = |file: &PathBuf| {
            Ok::<_, Error>(Config::parse_bot(
                &file.display().to_string(),
                &read_text(file)?,
            )?)
        };
        let github = GitHub::new(&self.api_url, &self.repo, Credentials::from_environment()?);
        Ok((
            Remote::new(github, &folder),
            folder,
            self.config.as_ref().map(policy).transpose()?,
        ))
    }
}

fn event(only_admit: bool, site: &Site) -> Result<u8> {
    let variable = |name| {
        std::env::var(name)
            .map_err(|_| Error::input(format!("{name} is not set: this is no Actions job")))
    };
    let (name, path) = (
        variable("GITHUB_EVENT_NAME")?,
        variable("GITHUB_EVENT_PATH")?,
    );
    let request = delivery::request(&name, read_text(path.as_ref())?.as_bytes(), &site.repo);
    let request =
        request.map_err(|cause| Error::input(format!("{path} is no {name} event: {cause}")))?;
    let (forge, folder, policy) = site.open()?;
    let service = Service::open(&forge, &folder, policy)?;
    if only_admit {
        let is_admitted = request.map_or(Ok(false), |request| admit(&service, request))?;
        return print(&format!("act={is_admitted}\n")).map(|()| exit::GREEN);
    }
    request.map_or(Ok(exit::GREEN), |request| act(&service, request))
}

fn comment(args: &Comment) -> Result<u8> {
    let no_command = Diagnostic::new("this comment is no command")
        .help("its first line must start with /bot; try `/bot help`");
    let line = command::line(&args.text).ok_or(no_command)?;
    let (project, now) = (&Project::find()?, jiff::Timestamp::now());
    let changed = args
        .base
        .as_deref()
        .map(|base| git::changed(&project.root, base))
        .transpose()?
        .unwrap_or_default();
    let show = |message: &Message| {
        if args.json {
            say(text(message).trim_end())
        } else {
            print(&text(message)).unwrap_or(())
        }
    };
    let forge = Local {
        project,
        changed,
        show: &show,
        said: Default::default(),
    };
    let service = Service::open(&forge, &project.state_dir()?.join("bot"), None)?;
    let author = std::env::var("USER").unwrap_or("you".into());
    let key = format!("{now} {}", std::process::id());
    let request = Request {
        key,
        pr: args.pr,
        author,
        line,
        at: now.to_string(),
        merge_group: None,
    };
    if args.dry_run {
        return dry_run(
            service.decide(&Task {
                request,
                ..Task::default()
            }),
            args.json,
        );
    }
    let code = act(&service, request)?;
    if args.json {
        print_json(
            &json!({"version": 1, "messages": *forge.said.lock().unwrap_or_else(PoisonError::into_inner)}),
        )?;
    }
    Ok(code)
}

fn text(message: &Message) -> String {
    match message {
        Message::Reply { body, .. } => format!("{}\n\n", body.trim_end()),
        Message::Status(status) => format!(
            "status {}: {} ({})\n\n",
            status.context, status.state, status.description
        ),
    }
}

fn dry_run(decision: Decision, json: bool) -> Result<u8> {
    let (mut document, mut code) = (
        json!({"version": 1, "stages": [], "partial": true, "fail_fast": true}),
        exit::GREEN,
    );
    let words = match decision {
        Decision::Answer(text) => text,
        Decision::Refuse(text)
        | Decision::NoSuchRun(text)
        | Decision::Stranger(text)
        | Decision::Fail { why: text, .. } => {
            code = exit::BAD_INPUT;
            text
        }
        Decision::Kill => "It would stop this pull request's run.".into(),
        Decision::Pass(messages) => format!(
            "It would answer:\n\n{}",
            messages.iter().map(text).collect::<String>()
        ),
        Decision::Run(run) => {
            let fail_fast = !run.args.iter().any(|arg| arg == "--disable-fail-fast");
            document = json!({"version": 1, "stages": run.stages, "partial": run.partial, "fail_fast": fail_fast});
            let extent = if run.partial {
                "It is partial, and would not set the required status.\n"
            } else {
                ""
            };
            let stages = if run.stages.is_empty() {
                "no stage".to_owned()
            } else {
                run.stages.join(", ")
            };
            format!("It would run {stages}.\n{extent}")
        }
    };
    document["reply"] = words.trim_end().into();
    if json {
        print_json(&document)
    } else {
        print(&format!("{}\n", words.trim_end()))
    }
    .map(|()| code)
}
