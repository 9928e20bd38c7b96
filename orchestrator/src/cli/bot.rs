//! `ci-run bot`: the flags and the output of the pull-request bot.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde_json::json;

use crate::bot::{ApprovedRun, Decision, Deployment, LocalComment, Message};
use crate::error::{Result, exit};
use crate::host::debug_log::OrLog;
use crate::host::streams::{eprint_line, print, print_json};
use crate::results::pipeline::NOT_NEEDED_BECAUSE;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Act on one comment in this checkout, with no GitHub, and print the replies
    #[command(after_help = "Example:\n  \
        ci-run bot comment '/bot run --stage-list \"B200-*\"' --pr 7 --dry-run")]
    Comment(CommentArgs),
    /// Act on the comment or merge group that started this GitHub Actions job
    Event {
        /// Only answer what needs no GPU runner, and print act=true if there is more to do
        #[arg(long)]
        admit: bool,
        #[command(flatten)]
        deployment: DeploymentArgs,
    },
    /// Serve GitHub's webhook at /webhook, and /health. The secret is in CI_RUN_WEBHOOK_SECRET
    Serve {
        /// The address to listen on
        #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
        listen: String,
        /// How many runs may be under way at once
        #[arg(long, short, value_name = "N", default_value = "1")]
        jobs: NonZeroUsize,
        #[command(flatten)]
        deployment: DeploymentArgs,
    },
}

#[derive(clap::Args)]
pub struct CommentArgs {
    /// The comment, such as '/bot run'
    text: String,
    /// The pull request's number
    #[arg(long, value_name = "N")]
    pr: u64,
    /// The git revision to compare the checkout with, for stages that have `paths`
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Print what the bot would do, without doing it
    #[arg(long)]
    dry_run: bool,
    /// Print the replies and statuses as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct DeploymentArgs {
    /// The repository on GitHub
    #[arg(long, value_name = "OWNER/NAME", env = "GITHUB_REPOSITORY")]
    repo: String,
    /// The address of GitHub's API. For GitHub Enterprise Server, https://HOST/api/v3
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

impl From<DeploymentArgs> for Deployment {
    fn from(args: DeploymentArgs) -> Self {
        Self {
            repository: args.repo,
            api_url: args.api_url,
            state_root: args.state,
            policy_file: args.config,
        }
    }
}

pub fn run(subcommand: Command) -> Result<u8> {
    match subcommand {
        Command::Comment(args) => comment(args),
        Command::Event { admit, deployment } => {
            let deployment = Deployment::from(deployment);
            if !admit {
                return deployment.act_on_event();
            }
            let needs_gpu_runner = deployment.admit_event()?;
            print(&format!("act={needs_gpu_runner}\n"))?;
            Ok(exit::GREEN)
        }
        Command::Serve {
            listen,
            jobs,
            deployment,
        } => {
            let print_address = |address| print(&format!("listening on http://{address}\n"));
            Deployment::from(deployment).serve(&listen, jobs, print_address)?;
            Ok(exit::GREEN)
        }
    }
}

fn comment(args: CommentArgs) -> Result<u8> {
    let comment = LocalComment {
        text: args.text,
        pr: args.pr,
        base: args.base,
    };
    if args.dry_run {
        let decision = comment.preview()?;
        if args.json {
            print_json(&decision_as_json(&decision))?;
        } else {
            print(&format!("{}\n", describe_decision(&decision).trim_end()))?;
        }
        if decision.is_refusal() {
            return Ok(exit::BAD_INPUT);
        }
        return Ok(exit::GREEN);
    }

    let transcript = comment.act(|message| {
        let text = describe_message(message);
        if args.json {
            // Only the JSON document may go to stdout.
            eprint_line(text.trim_end());
        } else {
            print(&text).or_log("print the bot's message");
        }
    })?;
    if args.json {
        print_json(&json!({"version": 1, "messages": transcript.messages}))?;
    }
    Ok(transcript.exit_code)
}

fn describe_message(message: &Message) -> String {
    match message {
        Message::Reply { body, .. } => format!("{}\n\n", body.trim_end()),
        Message::Status(status) => format!(
            "status {}: {} ({})\n\n",
            status.context, status.state, status.description
        ),
    }
}

fn decision_as_json(decision: &Decision) -> serde_json::Value {
    let mut document = match decision {
        Decision::Run(run) => json!({
            "version": 1,
            "stages": run.stages,
            "partial": run.partial,
            "fail_fast": run.fails_fast(),
        }),
        _ => json!({"version": 1, "stages": [], "partial": true, "fail_fast": true}),
    };
    document["reply"] = describe_decision(decision).trim_end().into();
    document
}

fn describe_decision(decision: &Decision) -> String {
    match decision {
        Decision::Answer(text)
        | Decision::Refuse(text)
        | Decision::NeedsEarlierRun(text)
        | Decision::Unauthorized(text)
        | Decision::FailMergeGroup { reason: text, .. } => text.clone(),
        Decision::Kill => "It would stop this pull request's run.".to_owned(),
        Decision::PassUntested(messages) => {
            let answer: String = messages.iter().map(describe_message).collect();
            format!("It would answer:\n\n{answer}")
        }
        Decision::Run(run) => describe_run(run),
    }
}

fn describe_run(run: &ApprovedRun) -> String {
    let stages = if run.stages.is_empty() {
        "no stage".to_owned()
    } else {
        run.stages.join(", ")
    };
    let mut text = format!("It would run {stages}.\n");
    if !run.not_needed.is_empty() {
        let names = run.not_needed.join(", ");
        text += &format!("Not needed, {NOT_NEEDED_BECAUSE}: {names}.\n");
    }
    if run.partial {
        text += "It is partial, and would not set the required status.\n";
    }
    text
}
