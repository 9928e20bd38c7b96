//! The comments and statuses that a run or a waiver of testing gives rise to.

use std::sync::LazyLock;

use regex::Regex;

use super::task::{Conclusion, Ending, Message, Run, Status, Task};
use crate::results::pipeline::Pipeline;
use crate::results::report::markdown::{self, Stage, block, code};
use crate::results::report::parts_to_repeat;
use crate::results::report::text::{counted, printable};
use crate::results::verdict::{Report, Verdict};

/// GitHub takes 65,536 characters in a comment, and 140 in a status.
const FINDINGS_BYTES: usize = 45_000;
const DESCRIPTION_CHARS: usize = 140;
const LISTED: usize = 10;
const PARTLY: &str = "**Partly tested**";

/// What a pipeline left behind.
pub struct Results {
    pub pipeline: Pipeline,
    pub reports: Vec<Report>,
    /// The pipeline's folder.
    pub folder: String,
}

/// What a reply says of a pull request's run, or of a commit that passed untested, when it is read back.
pub struct Heading {
    /// None where nothing ran.
    pub run: Option<i64>,
    pub commit: String,
    /// `Aborted` while it is under way.
    pub ending: Ending,
    pub is_partial: bool,
}

impl Heading {
    /// Reads what [`heading`] and [`passed_untested`] write.
    pub fn parse(body: &str) -> Option<Self> {
        static START: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^\*\*([A-Z]+)\*\*(?:: run (\d+) of| for) ` ?(\w+)").expect("valid")
        });
        let found = START.captures(body)?;
        let ending = match &found[1] {
            "SUCCESS" => Ending::Success,
            "FAILURE" => Ending::Failure,
            _ => Ending::Aborted,
        };
        let run = found.get(2).and_then(|id| id.as_str().parse().ok());
        Some(Self {
            run,
            commit: found[3].to_owned(),
            ending,
            is_partial: body.contains(PARTLY),
        })
    }
}

pub fn reply(task: &Task, body: String) -> Message {
    Message::Reply {
        task: task.id,
        body,
    }
}

/// `state` is QUEUED or RUNNING.
pub fn underway(task: &Task, run: &Run, state: &str, pipeline: Option<&Pipeline>) -> Message {
    let ended = pipeline.map_or(0, |pipeline| {
        pipeline
            .details
            .values()
            .filter(|row| row.verdict.is_some())
            .count()
    });
    let progress = if ended > 0 {
        format!(", of which {ended} have ended")
    } else {
        String::new()
    };
    let stages = format!(
        "{}{progress}: {}",
        counted(run.stages.len(), "stage"),
        names(&run.stages)
    );
    reply(
        task,
        format!("{}\n{stages}\n{}", heading(task, run, state), partly(run)),
    )
}

/// Progress has a status of its own, since a run may turn out not to count.
pub fn pending(task: &Task, run: &Run) -> Message {
    status(
        &run.commit,
        progress_context(&run.status),
        "pending",
        &format!("Run {} is under way", task.id),
    )
}

/// The pipeline's own word counts only where it agrees with what was approved, and with its exit code.
pub fn conclude(run: &Run, code: Option<i32>, results: Option<&Results>) -> Conclusion {
    let pipeline = results.map(|results| &results.pipeline);
    let ending = match (code, pipeline.and_then(|pipeline| pipeline.verdict)) {
        (Some(0), Some(Verdict::Passed)) => Ending::Success,
        (Some(3), _) => Ending::MachineFault,
        (None | Some(129..), _) => Ending::Aborted,
        _ => Ending::Failure,
    };
    let is_whole = |pipeline: &Pipeline| {
        let is_approved =
            pipeline.commit.as_ref() == Some(&run.commit) && pipeline.stages == run.stages;
        is_approved && !pipeline.partial && !pipeline.degraded && !pipeline.dirty
    };
    let rows = pipeline.into_iter().flat_map(|pipeline| &pipeline.details);
    let red = rows.filter(|(_, row)| row.totals.keys().any(|outcome| outcome.is_red()));
    Conclusion {
        ending,
        whole: !run.partial && pipeline.is_some_and(is_whole),
        red_stages: red.map(|(stage, _)| stage.clone()).collect(),
    }
}

/// `note` is Markdown: why it was aborted, or what it printed where it left no results.
pub fn ended(
    task: &Task,
    run: &Run,
    conclusion: &Conclusion,
    results: Option<&Results>,
    note: &str,
) -> Vec<Message> {
    let (word, state, mut body) = match conclusion.ending {
        Ending::Success => ("SUCCESS", "success", String::new()),
        Ending::Failure => ("FAILURE", "failure", String::new()),
        Ending::MachineFault => (
            "FAILURE",
            "error",
            "The machine was at fault, not this change.\n\n".to_owned(),
        ),
        Ending::Aborted => ("ABORTED", "error", String::new()),
    };
    body = format!(
        "{}\n{body}{}{note}\n",
        heading(task, run, word),
        partly(run)
    );
    if let Some(Results {
        pipeline,
        reports,
        folder,
    }) = results
    {
        let doubt = [
            (pipeline.degraded, "ran on missing or simulated GPUs"),
            (pipeline.dirty, "ran uncommitted files"),
        ];
        for (_, why) in doubt.into_iter().filter(|(holds, _)| *holds) {
            body += &format!("It {why}, so it cannot pass the required status.\n\n");
        }
        // The logs are the pull request's files, and could be links to the bot's own.
        let stages: Vec<_> = reports
            .iter()
            .map(|report| Stage {
                report,
                logs: &|_, _| String::new(),
            })
            .collect();
        body += &if stages.is_empty() {
            "No test ran.\n".into()
        } else {
            markdown::render("", &stages, FINDINGS_BYTES)
        };
        body += &format!(
            "\nPipeline {}, in {}.\n{}",
            code(&pipeline.id),
            code(folder),
            repeat(reports, folder)
        );
    }
    if conclusion.ending != Ending::Success {
        body += &rerun(task, run, conclusion);
    }
    let is_doubtful =
        results.is_some_and(|results| results.pipeline.degraded || results.pipeline.dirty);
    let counts = match conclusion.ending {
        Ending::Success => conclusion.whole,
        // Also where it left no results, or an earlier pass of this commit would stand.
        Ending::Failure => !run.partial && !is_doubtful,
        Ending::MachineFault | Ending::Aborted => false,
    };
    let is_complete = counts || conclusion.whole || conclusion.ending == Ending::Aborted;
    let description = format!(
        "Run {}: {word}{}",
        task.id,
        if is_complete { "" } else { ", partly tested" }
    );
    let mut messages = vec![
        reply(task, body),
        status(
            &run.commit,
            progress_context(&run.status),
            state,
            &description,
        ),
    ];
    // The merge queue waits for the required status, whatever has happened.
    if counts || task.is_of_merge_queue() {
        messages.push(status(
            &run.commit,
            run.status.clone(),
            if counts { state } else { "error" },
            &description,
        ));
    }
    messages
}

/// `why` is plain text.
pub fn group_cannot_run(task: &Task, commit: &str, context: &str, why: &str) -> Vec<Message> {
    let body = format!(
        "**FAILURE** in the merge queue: {} cannot run.\n\n{}",
        code(commit),
        block(why)
    );
    vec![
        reply(task, body),
        status(
            commit,
            context.to_owned(),
            "error",
            "The merge group cannot run",
        ),
    ]
}

/// The commit passes untested. `why` is plain text.
pub fn passed_untested(
    task: &Task,
    commit: &str,
    context: &str,
    how: &str,
    why: &str,
    tested: &str,
) -> Vec<Message> {
    let author = &task.request.author;
    let body = format!(
        "**SUCCESS** for {}, {how} by {}: {}\n\n{tested}\n",
        code(commit),
        code(author),
        code(why)
    );
    let description = format!("Not tested; {how} by {author}: {why}");
    let statuses = [progress_context(context), context.to_owned()]
        .map(|name| status(commit, name, "success", &description));
    [reply(task, body)].into_iter().chain(statuses).collect()
}

fn heading(task: &Task, run: &Run, state: &str) -> String {
    if task.is_of_merge_queue() {
        return format!(
            "**{state}** in the merge queue: run {} of {}\n",
            task.id,
            code(&run.commit)
        );
    }
    format!(
        "**{state}**: run {} of {}, asked for by {}\n",
        task.id,
        code(&run.commit),
        code(&task.request.author)
    )
}

fn partly(run: &Run) -> String {
    let what = if run.left_out.is_empty() {
        "some tests".to_owned()
    } else {
        names(&run.left_out)
    };
    let text =
        format!("\n{PARTLY}: it leaves out {what}, and does not set the required status.\n\n");
    if run.partial { text } else { String::new() }
}

fn names(stages: &[String]) -> String {
    let more = (stages.len() > LISTED).then(|| format!("{} more", stages.len() - LISTED));
    Vec::from_iter(
        stages
            .iter()
            .take(LISTED)
            .map(|stage| code(stage))
            .chain(more),
    )
    .join(", ")
}

fn repeat(reports: &[Report], folder: &str) -> String {
    let commands = reports.iter().flat_map(|report| {
        let folder = format!("{folder}/{}", report.stage);
        let failed =
            report.totals.keys().any(|outcome| outcome.is_failure()) || !report.faults.is_empty();
        let parts = parts_to_repeat(report).into_iter().filter(move |_| failed);
        parts.filter_map(move |part| {
            shlex::try_join(["ci-run", "repro", &folder, "--part", part]).ok()
        })
    });
    let commands: Vec<_> = commands.take(LISTED).collect();
    if commands.is_empty() {
        String::new()
    } else {
        format!(
            "\nTo repeat it at a desk:\n\n{}",
            block(&commands.join("\n"))
        )
    }
}

fn rerun(task: &Task, run: &Run, conclusion: &Conclusion) -> String {
    if task.is_of_merge_queue() {
        return "\nIt runs again when the pull request is queued again.\n".to_owned();
    }
    let pin = if run.from_fork {
        format!(" --commit {}", run.commit)
    } else {
        String::new()
    };
    let red = format!(
        ", or {} for the red tests alone",
        code(&format!("/bot run --failed{pin}"))
    );
    let red = if conclusion.red_stages.is_empty() {
        ""
    } else {
        &red
    };
    format!(
        "\nTo run again, comment {}, which reuses this commit's passes{red}.\n",
        code(&format!("/bot run{pin}"))
    )
}

fn progress_context(required: &str) -> String {
    format!("{required}/run")
}

fn status(commit: &str, context: String, state: &str, description: &str) -> Message {
    // GitHub refuses characters of four bytes here.
    let plain = printable(description).replace(
        |character: char| character == '\n' || character.len_utf8() > 3,
        " ",
    );
    let description = plain.chars().take(DESCRIPTION_CHARS).collect();
    Message::Status(Status {
        commit: commit.to_owned(),
        context,
        state: state.to_owned(),
        description,
    })
}
