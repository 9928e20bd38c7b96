//! `ci-run list`: the entries that facts select, with no collection.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::error::{Diagnostic, Error, OrMachine, Result, exit};
use crate::host::streams::{print, print_json};
use crate::project::Project;
use crate::project::lists::condition::{Absent, Rule};
use crate::project::lists::entry::Entry;
use crate::project::lists::facts::Facts;
use crate::project::lists::test_db::{self, Block, Lists};
use crate::project::lists::waivers::{StageWaivers, Waivers};
use crate::project::near_miss::near_misses;
use crate::project::syntax::source::none;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run list --stage B200-PyTorch-1 --explain
  ci-run list -d test-db --context l0_b200 --match '{\"gpu\": \"B200\", \"stage\": \"pre_merge\"}'")]
pub struct Args {
    /// Take the context and facts from this stage
    #[arg(long, conflicts_with_all = ["lists", "context", "facts"])]
    stage: Option<String>,
    /// Read the lists in this folder, or this one list, and no project file
    #[arg(short = 'd', long = "directory", value_name = "DIR")]
    lists: Option<PathBuf>,
    /// Only this context [default: all]
    #[arg(short, long)]
    context: Option<String>,
    /// The facts, as a JSON object [default: none]
    #[arg(short = 'm', long = "match", value_name = "JSON", value_parser = Facts::from_json)]
    facts: Option<Facts>,
    /// A condition on a fact that is not given fails instead of passing; may take the facts itself
    #[arg(long, value_name = "JSON", value_parser = Facts::from_json)]
    match_exact: Option<Option<Facts>>,
    /// Accepted for trt-test-db's sake: entries are always printed one a line
    #[arg(long)]
    test_names: bool,
    /// Accepted for trt-test-db's sake
    #[arg(long, value_parser = ["v0"], hide = true)]
    interface: Option<String>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Take the waivers that --json shows from this file
    #[arg(long, value_name = "FILE")]
    waives: Option<PathBuf>,
    /// Say why each block did or did not match
    #[arg(long)]
    explain: bool,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
}

/// What is asked of the lists.
struct Query {
    context: Option<String>,
    facts: Facts,
    absent: Absent,
    /// Known only for a stage.
    entry_scopes: Option<Vec<String>>,
    waiver_scopes: Vec<String>,
}

pub fn run(args: Args) -> Result<u8> {
    let project = args.lists.is_none().then(Project::find).transpose()?;
    let query = query(&args, project.as_ref())?;
    let lists = lists(&args, project.as_ref(), &query)?;
    // An explanation is how one looks into a near miss, so it is not refused.
    if let (Some(stage), Some(project), false) = (&args.stage, &project, args.explain) {
        none(near_misses(
            &project.config,
            &project.stage(Some(stage))?,
            &lists,
        ))?;
    }
    let waivers = match (&args.waives, &project) {
        (Some(file), _) => crate::project::disk::project::read_waivers(file, Path::new(""))?,
        (None, Some(project)) => project.waivers()?,
        (None, None) => Waivers::default(),
    };
    let blocks: Vec<(&str, &Block)> = match &query.context {
        Some(name) => lists
            .context(name)?
            .blocks
            .iter()
            .map(|block| (name.as_str(), block))
            .collect(),
        None => lists
            .contexts
            .iter()
            .flat_map(|(name, one)| one.blocks.iter().map(|block| (&**name, block)))
            .collect(),
    };
    let scopes = query.entry_scopes.as_deref();
    let mut entries = test_db::select(
        blocks.iter().map(|(_, block)| *block),
        &query.facts,
        query.absent,
        scopes,
    );
    let mut seen = HashSet::new();
    entries.retain(|entry| seen.insert(entry.listed()));

    if args.json {
        let waivers = waivers.for_scopes(&query.waiver_scopes);
        let entries: Vec<_> = entries
            .iter()
            .map(|entry| entry_json(entry, &waivers))
            .collect();
        let mut document = json!({"version": 1, "facts": query.facts});
        document["entries"] = entries.into();
        if args.explain {
            document["blocks"] = blocks
                .iter()
                .map(|(context, block)| block_json(context, block, &query))
                .collect();
        }
        args.output.map_or_else(
            || print_json(&document),
            |file| write(&file, &format!("{document:#}\n")),
        )?;
        return Ok(exit::GREEN);
    }
    let explanation = if args.explain {
        explain(&blocks, &query)
    } else {
        String::new()
    };
    let lines = entries
        .iter()
        .map(|entry| entry.listed())
        .collect::<Vec<_>>()
        .join("\n");
    match &args.output {
        // No final newline, as trt-test-db writes it: its callers split the file at each one.
        Some(file) => write(file, &lines).and_then(|()| print(&explanation))?,
        None => print(&format!(
            "{explanation}{lines}{}",
            if lines.is_empty() { "" } else { "\n" }
        ))?,
    }
    Ok(exit::GREEN)
}

fn query(args: &Args, project: Option<&Project>) -> Result<Query> {
    let absent = if args.match_exact.is_some() {
        Absent::Fails
    } else {
        Absent::Passes
    };
    let exact_facts = args.match_exact.clone().flatten();
    if exact_facts.is_some() && (args.facts.is_some() || args.stage.is_some()) {
        return Err(Error::input(
            "the facts are given twice: leave the JSON off --match-exact",
        ));
    }
    let (Some(name), Some(project)) = (&args.stage, project) else {
        let facts = args.facts.clone().or(exact_facts).unwrap_or_default();
        // On Slurm, TensorRT-LLM sends the first word of the stage's name as `gpu`; that word is also the scope.
        let waiver_scopes = facts
            .get("gpu")
            .map(str::to_owned)
            .into_iter()
            .chain(facts.sm_scope())
            .collect();
        return Ok(Query {
            context: args.context.clone(),
            facts,
            absent,
            entry_scopes: None,
            waiver_scopes,
        });
    };
    let stage = project.stage(Some(name))?;
    if stage.config.context.is_none() {
        let error = Diagnostic::new(format!(
            "the stage `{name}` has no context, so it takes every test and no list"
        ));
        return Err(error
            .help(format!("to see its tests: ci-run plan --stage {name}"))
            .into());
    }
    let (entry_scopes, waiver_scopes) = (Some(stage.scopes_of_all_splits()), stage.scopes());
    Ok(Query {
        facts: stage.facts(),
        context: stage.config.context,
        absent,
        entry_scopes,
        waiver_scopes,
    })
}

fn lists(args: &Args, project: Option<&Project>, query: &Query) -> Result<Lists> {
    let context = query.context.as_deref();
    let lists = match (&args.lists, project) {
        (Some(path), _) => {
            crate::project::disk::lists::read_lists(path, Path::new(""), context.as_slice())?
        }
        (None, project) => project
            .map(|project| project.lists_with(context))
            .transpose()?
            .unwrap_or_default(),
    };
    if lists.contexts.is_empty() && context.is_none() {
        let help = "name the folder of lists with -d, or with `test_db` in the project file";
        return Err(Diagnostic::new("found no test list").help(help).into());
    }
    Ok(lists)
}

fn write(file: &Path, text: &str) -> Result<()> {
    std::fs::write(file, text).or_else(|cause| match cause.kind() {
        std::io::ErrorKind::StorageFull => {
            Err(cause).or_machine(|| format!("write {}", file.display()))
        }
        _ => Err(Error::input(format!(
            "--output {}: {cause}",
            file.display()
        ))),
    })
}

fn entry_json(entry: &Entry, waivers: &StageWaivers) -> Value {
    let waiver = waivers
        .for_entry(&entry.text)
        .map(|waiver| (waiver.action, waiver.reason.clone()));
    let seconds = |time: std::time::Duration| match time.subsec_nanos() {
        0 => json!(time.as_secs()),
        _ => json!(time.as_secs_f64()),
    };
    json!({
        "entry": entry.text,
        "scope": entry.scope,
        "file": entry.location.file,
        "line": entry.location.line,
        "timeout_s": entry.timeout.map(seconds),
        "est_time_s": entry.est_time.map(seconds),
        "isolation": entry.isolation,
        "waiver": waiver.or(entry.waiver.clone()).map(|(action, reason)| json!({"action": action, "reason": reason})),
    })
}

fn block_json(context: &str, block: &Block, query: &Query) -> Value {
    let rule_json = |rule: &Rule| {
        let value = query.facts.get(&rule.fact);
        json!({
            "fact": rule.fact,
            "wanted": rule.test.to_string(),
            "value": value,
            "absent": value.is_none(),
            "passed": rule.passes(&query.facts, query.absent),
        })
    };
    json!({
        "context": context,
        "file": block.location.file,
        "line": block.location.line,
        "matched": block.condition.matches(&query.facts, query.absent),
        "entries": block.entries.len(),
        "rules": block.condition.rules.iter().map(rule_json).collect::<Vec<_>>(),
    })
}

/// Written as comments, so that the whole output is still a list.
fn explain(blocks: &[(&str, &Block)], query: &Query) -> String {
    let mut lines = vec![format!("facts: {}", query.facts)];
    for (
        context,
        Block {
            location,
            condition,
            entries,
        },
    ) in blocks
    {
        let verdict = if condition.matches(&query.facts, query.absent) {
            "matches"
        } else {
            "does not match"
        };
        let count = if entries.len() == 1 {
            "1 entry".into()
        } else {
            format!("{} entries", entries.len())
        };
        lines.push(format!(
            "{}:{}: {context}, {count}: {verdict}",
            location.file, location.line
        ));
        for rule in &condition.rules {
            let result = if rule.passes(&query.facts, query.absent) {
                "passed"
            } else {
                "failed"
            };
            let cause = query
                .facts
                .get(&rule.fact)
                .map_or(" because absent".into(), |value| format!(", it is {value}"));
            lines.push(format!("  {} {}: {result}{cause}", rule.fact, rule.test));
        }
    }
    lines
        .iter()
        .flat_map(|line| line.lines())
        .map(|line| format!("# {line}\n"))
        .collect()
}
