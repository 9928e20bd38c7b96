use clap::Parser;

use super::choose::choose;
use super::flags::Flags;
use crate::project::config::Config;
use crate::results::journal::fault::{Fault, FaultCode, Severity};
use crate::results::passes::reuse::{Results, reusable};
use crate::results::pipeline::{Pipeline, StageRow};
use crate::results::verdict::{Outcome, PartFault, Report, Row, Verdict};
use crate::runners::test_id::TestId;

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

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    flags: Flags,
}

/// The chosen stages, then a bar, then the required ones that are left out.
fn chosen(line: &str, changed: &str) -> String {
    let flags = Line::parse_from(shlex::split(&format!("run {line}")).unwrap()).flags;
    match choose(
        &Config::parse("ci-run.yml", PROJECT).unwrap(),
        &flags,
        &[changed.into()],
    ) {
        Ok(choice) => {
            let names: Vec<_> = choice
                .stages
                .into_iter()
                .map(|one| one.stage.name)
                .collect();
            format!("{} | {}", names.join(" "), choice.left_out.len())
        }
        Err(error) => error.to_string(),
    }
}

#[test]
fn flags_choose_stages() {
    let usual = "A10-Torch-1 A10-Torch-2 DGX_H100-Cpp-1 lint-1";
    for (line, changed, expected) in [
        ("", "k/deep/a.cu", format!("{usual} | 0")),
        ("", "comm/deep/a.cc", format!("{usual} A10-2_GPUs-1 | 0")),
        ("--disable-multi-gpu-test", "k/a.cu", format!("{usual} | 1")),
        (
            "--post-merge --disable-multi-gpu-test",
            "",
            format!("{usual} A10-Late-1 A10-2_GPUs-Late-1 | 0"),
        ),
        (
            "--post-merge --only-multi-gpu-test",
            "",
            "A10-2_GPUs-Late-1 | 4".into(),
        ),
        (
            "--skip-test --add-multi-gpu-test",
            "",
            "A10-2_GPUs-1 | 4".into(),
        ),
        (
            "--test-backend CPP,triton",
            "",
            "DGX_H100-Cpp-1 lint-1 | 2".into(),
        ),
        ("--gpu-type H100", "", "DGX_H100-Cpp-1 | 3".into()),
        (
            "--gpu-type dgx_h100 --extra-stage lint",
            "",
            "DGX_H100-Cpp-1 lint-1 | 2".into(),
        ),
        (
            r"--gpu-type A10 --stage-list 'DGX\*, A10-Torch,'",
            "",
            "A10-Torch-1 A10-Torch-2 DGX_H100-Cpp-1 | 1".into(),
        ),
    ] {
        assert_eq!(chosen(line, changed), expected, "{line}");
    }
}

#[test]
fn a_choice_that_cannot_run_is_refused() {
    for (line, words) in [
        ("--extra-stage A10-Troch-1", "did you mean `A10-Torch-1`"),
        ("--test-backend pytroch", "did you mean `pytorch`"),
        ("--gpu-type B200", "there are: A10, DGX_H100, lint"),
        (
            "--gpu-type DGX_H100 --only-multi-gpu-test",
            "nothing would be tested",
        ),
        ("--stage-list '*'", "spans 2 nodes"),
    ] {
        assert!(
            chosen(line, "").contains(words),
            "{line}: {}",
            chosen(line, "")
        );
    }
}

fn report(rows: &[(&str, &str, Outcome)]) -> Report {
    let row = |&(id, part, outcome): &(&str, &str, Outcome)| Row {
        part: Some(part.into()),
        ..Row::unstarted(TestId::guess(id), outcome, None)
    };
    Report {
        tests: rows.iter().map(row).collect(),
        ..Report::default()
    }
}

#[test]
fn only_an_undoubted_pass_of_the_same_configuration_is_reused() {
    use Outcome::*;
    let mut first = report(&[
        ("a", "part0", Passed),
        ("b", "part0", Flaky),
        ("c", "part0", Skipped),
        ("d", "part1", Passed),
    ]);
    first.faults.push(PartFault {
        fault: Fault::new(FaultCode::UncleanExit, Severity::Error, ""),
        part: Some("part1".into()),
    });
    let pipeline = Pipeline {
        id: "p1".into(),
        started: "2030-01-02T00:00:00Z".into(),
        ..Pipeline::default()
    };
    let proofs = vec![Results::of(&first).proof(&pipeline, "same", false)];
    let reused = |failed: &str, at: &str, configuration, degraded| {
        let failures = Results::of(&report(&[("a", "", NotRun), (failed, "", Crashed)]))
            .failures(at.parse().unwrap());
        Vec::from_iter(reusable(proofs.clone(), &failures, configuration, degraded).into_keys())
    };
    let (before, after) = ("2030-01-01T00:00:00Z", "2030-01-03T00:00:00Z");
    assert_eq!(reused("b", before, "same", false), ["a", "b"]);
    assert_eq!(reused("b", after, "same", false), ["a"]);
    assert!(
        reused("b", before, "other", false).is_empty()
            && reused("b", before, "same", true).is_empty()
    );
}

#[test]
fn a_stage_with_no_verdict_is_red() {
    use Verdict::*;
    for (stages, expected) in [
        (vec![Some(Passed), None], Failed),
        (vec![Some(Passed), Some(MachineFault)], MachineFault),
        (vec![Some(MachineFault), Some(Failed)], Failed),
        (vec![], Passed),
    ] {
        let row = |(index, verdict): (usize, _)| {
            (
                index.to_string(),
                StageRow {
                    verdict,
                    ..StageRow::default()
                },
            )
        };
        let mut pipeline = Pipeline {
            details: stages.into_iter().enumerate().map(row).collect(),
            ..Pipeline::default()
        };
        pipeline.conclude();
        assert_eq!(pipeline.verdict, Some(expected));
    }
}
