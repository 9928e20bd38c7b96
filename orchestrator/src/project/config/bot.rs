//! Who may ask the bot for what, and how it runs a pull request's code.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Settings for the pull-request bot.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bot {
    /// The name of the required status. Default: ci-run.
    pub status: String,
    /// The least role for any command. Default: write.
    pub role: Role,
    /// For `skip` and `reuse-pipeline`, which pass a commit untested. Default: the role maintain.
    pub skip: Gate,
    /// For a run with a stage of more than one GPU.
    pub multi_gpu: Gate,
    /// For a run with a post-merge stage.
    pub post_merge: Gate,
    /// For `--high-priority`. Default: the role maintain.
    pub high_priority: Gate,
    /// Goes in front of each pipeline, to keep it from the bot's secrets. With none, forks are refused.
    pub wrapper: Vec<String>,
    /// Further arguments for each pipeline, such as `[--executor, slurm]`.
    pub args: Vec<String>,
}

impl Default for Bot {
    fn default() -> Self {
        let maintain = Gate {
            role: Some(Role::Maintain),
            label: None,
        };
        let (multi_gpu, post_merge, wrapper, args) = Default::default();
        let (skip, high_priority) = (maintain.clone(), maintain);
        Self {
            status: "ci-run".into(),
            role: Role::Write,
            skip,
            multi_gpu,
            post_merge,
            high_priority,
            wrapper,
            args,
        }
    }
}

/// Either of these opens it. With neither, it stands open.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    /// The least role of the commenter.
    pub role: Option<Role>,
    /// A label on the pull request. Each time that it is applied, it approves one commit.
    pub label: Option<String>,
}

/// GitHub's roles in a repository.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    None,
    Read,
    Triage,
    Write,
    Maintain,
    Admin,
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
