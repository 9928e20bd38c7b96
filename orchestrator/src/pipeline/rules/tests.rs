//! Tests of the choice of stages.

use clap::Parser;

use super::choose::choose;
use super::flags::Flags;
use super::required::Evidence;
use crate::project::changes::{ChangedFiles, Changes};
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

const CONDITIONAL_PROJECT: &str = "
suites: {py: {}, scripts: {runner: script, root: test, registered: ['registered/*.py']}}
shared_paths: [build, '!build/rocm']
stages:
  Api: {context: api, paths: [api, '!**/*.md'], only_if_changed: true}
  Wide: {context: wide, gpu: H100, gpus: 8, paths: [comm], only_if_changed: true}
  Trial: {paths: [trial], only_if_changed: true, allow_failure: true}
  Late: {when: post_merge}
  Manual: {on_demand: true, paths: [api], only_if_changed: true}
";

fn read_file(path: &str) -> Option<String> {
    let text = match path {
        "test-db/a.yml" => "{version: 0.0.1, api: [{condition: {}, tests: [a.py]}]}",
        "test-db/broken.yml" => "[",
        "test/registered/test_a.py" => "register_cuda_ci(5, 'wide')",
        _ => return None,
    };
    Some(text.to_owned())
}

fn describe_choice(args: &str, changed_file: &str) -> String {
    describe_choice_in(PROJECT, args, Some(changed_file))
}

/// Returns `CHOSEN STAGES | NUMBER OF REQUIRED STAGES LEFT OUT`, or the error message. Without a
/// changed file, there is no base.
fn describe_choice_in(project: &str, args: &str, changed_file: Option<&str>) -> String {
    let argv = shlex::split(&format!("run {args}")).unwrap();
    let flags = CommandLine::parse_from(argv).flags;
    let config = Config::parse("ci-run.yml", project).unwrap();
    let changes = changed_file.map(|file| {
        let files = ChangedFiles {
            project_folder: String::new(),
            paths: vec![file.into()],
        };
        Changes::new(files, &config, &["ci-run.yml"], &read_file)
    });
    match choose(&config, &flags, Evidence::from(changes.as_ref())) {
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
fn a_conditional_stage_runs_if_the_change_concerns_it() {
    for (args, changed_file, expected) in [
        ("", None, "Api-1 Wide-1 Trial-1 | 0"),
        ("", Some("api/a.py"), "Api-1 | 0"),
        ("", Some("api/README.md"), " | 0"),
        ("", Some("build/a.md"), "Api-1 Wide-1 Trial-1 Late-1 | 0"),
        ("", Some("build/rocm/a.cmake"), " | 0"),
        ("", Some("ci-run.yml"), "Api-1 Wide-1 Trial-1 | 0"),
        ("", Some("waives.txt"), "Api-1 Wide-1 Trial-1 | 0"),
        ("", Some("test-db/a.yml"), "Api-1 | 0"),
        ("", Some("test-db/broken.yml"), "Api-1 Wide-1 | 0"),
        ("", Some("test-db/deleted.yml"), "Api-1 Wide-1 | 0"),
        ("", Some("test-db/README.md"), " | 0"),
        ("", Some("test/registered/test_a.py"), "Wide-1 | 0"),
        ("--gpu-type H100", Some("api/a.py"), " | 1"),
        ("--extra-stage Wide", Some("docs/a.md"), "Wide-1 | 0"),
        ("--stage-list Api", None, "Api-1 | 1"),
        (
            "--post-merge",
            Some("docs/a.md"),
            "Api-1 Wide-1 Trial-1 Late-1 | 0",
        ),
    ] {
        let choice = describe_choice_in(CONDITIONAL_PROJECT, args, changed_file);
        assert_eq!(choice, expected, "{args} {changed_file:?}");
    }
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
        ("--stage-list '*Nodes*'", "A10-8_GPUs-2_Nodes-1 | 4"),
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
    ] {
        let message = describe_choice(args, "");
        assert!(message.contains(expected), "{args}: {message}");
    }
}
