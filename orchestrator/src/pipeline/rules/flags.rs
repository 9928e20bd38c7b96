//! The flags that `ci-run pipeline` shares with the bot's `/bot run`.

use std::str::FromStr;

use crate::plan::affected::decision::Mode;

// The comments on the fields are the text of both `--help` and `/bot help`. The struct has no doc
// comment, because clap could take it for the description of the command.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Only these stages; * is the one wildcard
    #[arg(long, value_name = "A, B")]
    pub stage_list: Vec<NameList>,
    /// These stages too
    #[arg(long, value_name = "A, B")]
    pub extra_stage: Vec<NameList>,
    /// Only the stages whose name starts with one of these words, such as H100_PCIe
    #[arg(long, value_name = "A, B")]
    pub gpu_type: Vec<NameList>,
    /// Only the stages of these backends, and those of none
    #[arg(long, value_name = "A, B")]
    pub test_backend: Vec<NameList>,
    /// Add the pre-merge stages of more than one GPU
    #[arg(long)]
    pub add_multi_gpu_test: bool,
    /// Only the stages of more than one GPU
    #[arg(long)]
    pub only_multi_gpu_test: bool,
    /// Leave out the pre-merge stages of more than one GPU
    #[arg(long)]
    pub disable_multi_gpu_test: bool,
    /// Add the post-merge stages, and those of more than one GPU
    #[arg(long)]
    pub post_merge: bool,
    /// Run no test
    #[arg(long)]
    pub skip_test: bool,
    /// Only the chosen stages' tests that match; * is the one wildcard
    #[arg(long = "test", value_name = "PATTERN")]
    pub tests: Vec<String>,
    /// Only the waived tests, as if they were not waived
    #[arg(long, conflicts_with_all = ["affected", "reuse_test"])]
    pub run_waived: bool,
    /// Afterwards, find out whether each red test is new, flaky, or broken on the base too
    #[arg(long, overrides_with = "triage")]
    pub triage: bool,
    /// Go on after a failure
    #[arg(long)]
    pub disable_fail_fast: bool,
    /// Reuse the passes of this pipeline alone [default: of all that ran this commit]
    #[arg(long, value_name = "ID", conflicts_with = "disable_reuse_test")]
    pub reuse_test: Option<Option<String>>,
    /// Run the tests that have passed for this commit again
    #[arg(long)]
    pub disable_reuse_test: bool,
    /// Run only the tests that a change can affect; with =audit, run all and report on that
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "reuse")]
    #[arg(conflicts_with_all = ["reuse_test", "disable_reuse_test"])]
    pub affected: Option<Mode>,
    /// Show all that each job prints
    #[arg(long)]
    pub detailed_log: bool,
    /// Go ahead of other runs in Slurm's queue and the bot's
    #[arg(long)]
    pub high_priority: bool,
    /// Open a shell with the GPUs, servers and variables of the one stage in --stage-list
    #[arg(long, requires = "stage_list")]
    pub debug: bool,
}

/// The value of a flag that takes names with commas between them.
///
/// Backslashes are dropped, since people escape `*` in Markdown comments.
#[derive(Clone, Debug, PartialEq)]
pub struct NameList(pub Vec<String>);

impl FromStr for NameList {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let unescaped = text.replace('\\', "");
        let names: Vec<String> = unescaped
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect();
        if names.is_empty() {
            return Err("give one or more names, with commas between them");
        }
        Ok(Self(names))
    }
}

/// All the names that a flag was given, however often it was repeated.
pub fn all_names(lists: &[NameList]) -> Vec<&str> {
    lists
        .iter()
        .flat_map(|list| &list.0)
        .map(String::as_str)
        .collect()
}
