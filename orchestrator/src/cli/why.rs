//! `ci-run why`: says why `--affected` would run a test, or reuse it.

use crate::error::{Result, exit};
use crate::host::gpu::Simulated;
use crate::host::streams::{print, print_json};
use crate::host::text::one_line;
use crate::project::Project;
use crate::results::journal::record::Settings;
use crate::run::inspect::why::explain;
use crate::run::session::stage_session::python_hash_seed;
use crate::run::stage_choice::StageChoice;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ci-run why tests/test_generate.py::test_fills_the_context
  ci-run why '*' --stage B200-PyTorch

Like `plan`, this runs the suites' setup commands and collects the tests.")]
pub struct Args {
    /// A test, or a function, class, file or folder of tests. * matches any text
    test: String,
    /// The stage [default: the project's only stage, or the only one that lists TEST]
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// Answer for a run with this --simulate-gpus
    #[arg(long, value_name = "NAME:COUNT")]
    simulate_gpus: Option<Simulated>,
    /// Print the answer as JSON
    #[arg(long)]
    json: bool,
    /// Answer for a run with these arguments for the test runner
    #[arg(last = true, value_name = "ARGUMENTS")]
    runner_args: Vec<String>,
}

pub fn run(args: Args) -> Result<u8> {
    let project = Project::find()?;
    let choice = StageChoice {
        stage: args.stage,
        paths: vec![args.test],
        ..StageChoice::default()
    };
    let (stage, named) = choice.resolve(&project)?;
    let settings = Settings {
        seed: python_hash_seed(),
        simulate_gpus: args.simulate_gpus.as_ref().map(Simulated::to_string),
        runner_args: args.runner_args,
        ..Settings::default()
    };
    let explanations = explain(&project, stage, settings, &named)?;
    if args.json {
        print_json(&serde_json::json!({ "tests": explanations }))?;
        return Ok(exit::GREEN);
    }
    let mut text = String::new();
    for test in explanations {
        let verb = if test.reused { "is reused" } else { "runs" };
        text += &format!(
            "{} {verb}: {}\n",
            one_line(&test.id),
            one_line(&test.reason)
        );
    }
    print(&text)?;
    Ok(exit::GREEN)
}
