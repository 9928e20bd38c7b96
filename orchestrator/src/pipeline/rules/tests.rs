//! Tests of the choice of stages.

use clap::Parser;

use super::choose::choose;
use super::flags::Flags;
use crate::project::config::Config;

const PROJECT: &str = "
suites: {py: {}}
stages:
  A10-Torch: {gpu: A10, backend: pytorch, splits: 2}
  DGX_H100-Cpp: {gpu: H100, backend: cpp}
  lint: {}
  A10-2_GPUs: {gpu: A10, gpus: 2, paths: [comm/, 'k/*.cu']}
  A10-Late: {gpu: A10, when: post_merge}
  A10-2_GPUs-Late: {gpu: A10, gpus: 2, when: post_merge}
  A10-8_GPUs-2_Nodes: {gpu: A10, gpus: 8, on_demand: true, paths: [comm]}
";

/// The stages that every pipeline of that project runs.
const ALWAYS_REQUIRED: &str = "A10-Torch-1 A10-Torch-2 DGX_H100-Cpp-1 lint-1";

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    flags: Flags,
}

/// Returns `CHOSEN STAGES | NUMBER OF REQUIRED STAGES LEFT OUT`, or the error message.
fn describe_choice(args: &str, changed_file: &str) -> String {
    let argv = shlex::split(&format!("run {args}")).unwrap();
    let flags = CommandLine::parse_from(argv).flags;
    let config = Config::parse("ci-run.yml", PROJECT).unwrap();
    match choose(&config, &flags, &[changed_file.into()]) {
        Ok(choice) => {
            let stages = choice.stages.into_iter();
            let names: Vec<_> = stages.map(|chosen| chosen.stage.name).collect();
            format!("{} | {}", names.join(" "), choice.left_out.len())
        }
        Err(error) => error.to_string(),
    }
}

#[test]
fn changed_files_make_stages_required() {
    assert_eq!(
        describe_choice("", "k/deep/a.cu"),
        format!("{ALWAYS_REQUIRED} | 0")
    );
    assert_eq!(
        describe_choice("", "comm/deep/a.cc"),
        format!("{ALWAYS_REQUIRED} A10-2_GPUs-1 | 0")
    );
    assert_eq!(
        describe_choice("--disable-multi-gpu-test", "k/a.cu"),
        format!("{ALWAYS_REQUIRED} | 1")
    );
}

#[test]
fn flags_choose_stages() {
    let with_post_merge = format!("{ALWAYS_REQUIRED} A10-Late-1 A10-2_GPUs-Late-1 | 0");
    for (args, expected) in [
        (
            "--post-merge --disable-multi-gpu-test",
            with_post_merge.as_str(),
        ),
        (
            "--post-merge --only-multi-gpu-test",
            "A10-2_GPUs-Late-1 | 4",
        ),
        ("--skip-test --add-multi-gpu-test", "A10-2_GPUs-1 | 4"),
        ("--test-backend CPP,triton", "DGX_H100-Cpp-1 lint-1 | 2"),
        ("--gpu-type H100", "DGX_H100-Cpp-1 | 3"),
        (
            "--gpu-type dgx_h100 --extra-stage lint",
            "DGX_H100-Cpp-1 lint-1 | 2",
        ),
        (
            r"--gpu-type A10 --stage-list 'DGX\*, A10-Torch,'",
            "A10-Torch-1 A10-Torch-2 DGX_H100-Cpp-1 | 1",
        ),
    ] {
        assert_eq!(describe_choice(args, ""), expected, "{args}");
    }
}

#[test]
fn a_choice_that_cannot_run_is_refused() {
    for (args, expected) in [
        ("--extra-stage A10-Troch-1", "did you mean `A10-Torch-1`"),
        ("--test-backend pytroch", "did you mean `pytorch`"),
        ("--gpu-type B200", "there are: A10, DGX_H100, lint"),
        (
            "--gpu-type DGX_H100 --only-multi-gpu-test",
            "nothing would be tested",
        ),
        ("--stage-list '*'", "spans 2 nodes"),
    ] {
        let message = describe_choice(args, "");
        assert!(message.contains(expected), "{args}: {message}");
    }
}
