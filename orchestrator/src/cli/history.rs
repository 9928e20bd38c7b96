//! `ci-run history`

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::error::{Diagnostic, Result, exit};
use crate::host::streams::{print, print_json, say};
use crate::plan::select::narrow::names;
use crate::project::Project;
use crate::project::syntax::nearest::{nearest, suggest};
use crate::results::history::record::PATIENCE;
use crate::results::history::store::History;
use crate::results::history::{Past, insight};
use crate::results::report::history;
use crate::runners::test_id::TestId;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run history 'test_generate.py::test_stop_words'
  ci-run history --stage B200-PyTorch --slowest
  ci-run history --flaky >> waives.txt")]
pub struct Args {
    /// A test, function, class, file or pattern; or a stage [default: each stage's results by commit]
    test: Option<String>,
    /// Only this stage; without its number, all its splits
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// Rank the flaky tests, as lines for the file of waivers
    #[arg(long)]
    flaky: bool,
    /// Rank the tests by their mean time
    #[arg(long, conflicts_with = "flaky")]
    slowest: bool,
    /// How many tests to show, and how many commits of each
    #[arg(long, value_name = "N", default_value = "20")]
    limit: usize,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(mut args: Args) -> Result<u8> {
    let project = Project::find()?;
    if args.stage.is_none() {
        args.stage = args.test.take_if(|name| project.config.stage(name).is_ok());
    }
    let store = History::open(&project.state_dir()?, PATIENCE)?;
    let read = |each: &mut dyn FnMut(String, Vec<Past>)| {
        let is_test = |id: &str| {
            args.test
                .as_ref()
                .is_none_or(|pattern| names(pattern, &TestId::in_project(&project.config, id)))
        };
        // A test moves between a stage's splits, so they count as one.
        let stage_of = |name: &str| {
            let base = project.config.base_name(name);
            args.stage
                .as_ref()
                .is_none_or(|wanted| wanted == name || wanted == base)
                .then(|| base.to_owned())
        };
        store.read(is_test, stage_of, each)
    };
    let (document, text) = match (&args.test, args.flaky || args.slowest) {
        (_, true) => {
            let mut ranked = Vec::new();
            read(&mut |id, results| {
                let flakes = Some(insight::flakes(&results) as f64).filter(|count| *count > 0.0);
                let score = if args.flaky {
                    flakes
                } else {
                    insight::usual_time(&results)
                };
                ranked.extend(score.map(|score| (score, id, results.len())));
            })?;
            ranking(ranked, &args)
        }
        (Some(pattern), _) => {
            let mut tests = BTreeMap::new();
            read(&mut |id, results| drop(tests.insert(id, results)))?;
            if tests.is_empty() {
                return Err(unknown(&store, pattern)?.into());
            }
            let about = |(id, results): (_, &Vec<_>)| json!({"id": id, "results": results, "failing": insight::onsets(results)});
            (
                json!({"tests": Vec::from_iter(tests.iter().map(about))}),
                history::tests(&tests, args.limit),
            )
        }
        (None, _) => {
            let mut commits = history::Commits::default();
            read(&mut |_, results| results.into_iter().for_each(|result| commits.add(result)))?;
            (
                json!({"commits": commits.latest(args.limit)}),
                commits.text(args.limit),
            )
        }
    };
    match document {
        Value::Object(fields) if args.json => print_json(&serde_json::Map::from_iter(
            fields.into_iter().chain([("version".into(), 1.into())]),
        ))?,
        _ if text.is_empty() => say("the history has no such results"),
        _ => print(&text)?,
    }
    Ok(exit::GREEN)
}

/// Each has its score, id and number of runs.
fn ranking(mut ranked: Vec<(f64, String, usize)>, args: &Args) -> (Value, String) {
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    ranked.truncate(args.limit);
    let (rows, lines): (Vec<_>, String) = (ranked.into_iter())
        .map(|(score, id, runs)| match args.flaky {
            true => (
                json!({"id": id, "runs": runs, "flakes": score as usize}),
                history::waiver(&id, score as usize, runs),
            ),
            false => (
                json!({"id": id, "runs": runs, "mean_s": score}),
                history::timed(&id, score, runs),
            ),
        })
        .unzip();
    (json!({ "tests": rows }), lines)
}

fn unknown(store: &History, pattern: &str) -> Result<Diagnostic> {
    let mut ids = Vec::new();
    store.read(|_| true, |name| Some(name.to_owned()), |id, _| ids.push(id))?;
    let near = nearest(pattern, ids.iter().map(String::as_str), 3);
    let help = suggest(&near, "a pattern covers a whole id, and only * is special");
    Ok(Diagnostic::new(format!("the history has no result of `{pattern}`")).help(help))
}
