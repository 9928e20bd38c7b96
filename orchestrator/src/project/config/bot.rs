//! The `bot` section: who may give the bot which commands, and how it runs a pull request's code.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Settings for the pull-request bot.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bot {
    /// The name of the commit status that a merge requires. Default: ci-run.
    pub status: String,
    /// The lowest role that may give the bot any command. Default: write.
    pub role: Role,
    /// Who may use `skip` and `reuse-pipeline`, which pass a commit without testing it. Default:
    /// the role maintain.
    pub skip: Gate,
    /// Who may run a stage that has more than one GPU. Default: anyone who may give commands.
    pub multi_gpu: Gate,
    /// Who may run a post-merge stage. Default: anyone who may give commands.
    pub post_merge: Gate,
    /// Who may use `--high-priority`. Default: the role maintain.
    pub high_priority: Gate,
    /// A command to put in front of each pipeline, to keep the tests away from the bot's secrets.
    /// Without a wrapper, pull requests from forks are refused.
    pub wrapper: Vec<String>,
    /// More arguments for each pipeline, such as `[--executor, slurm]`.
    pub args: Vec<String>,
}

impl Default for Bot {
    fn default() -> Self {
        let maintainers_only = Gate {
            role: Some(Role::Maintain),
            label: None,
        };
        Self {
            status: "ci-run".into(),
            role: Role::Write,
            skip: maintainers_only.clone(),
            multi_gpu: Gate::default(),
            post_merge: Gate::default(),
            high_priority: maintainers_only,
            wrapper: Vec::new(),
            args: Vec::new(),
        }
    }
}

/// Restricts a command. Either the role or the label is enough. If neither is set, the command is
/// not restricted further.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Gate {
    /// The lowest role that the commenter must have.
    pub role: Option<Role>,
    /// A label on the pull request. Each time that the label is applied, it approves one commit.
    pub label: Option<String>,
}

/// GitHub's roles in a repository, from the least access to the most.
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

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}
