//! A stage for the new project file, and the rules for naming it.

use crate::project::config::stage::StageConfig;

/// A stage that `init` will write.
pub struct ProposedStage {
    pub name: String,
    pub config: StageConfig,
    /// A comment for the end of the stage's line.
    pub comment: Option<String>,
}

impl ProposedStage {
    /// `--stage NAME`, quoted for a shell.
    pub fn stage_flag(&self) -> String {
        let quoted_name = shlex::try_quote(&self.name).unwrap_or_default();
        format!("--stage {quoted_name}")
    }
}

/// Turns any text into a valid stage name that clashes with no earlier stage, nor with its splits.
pub fn unused_name(preferred: &str, earlier_stages: &[ProposedStage]) -> String {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.+[]".contains(c);
    let mut name = preferred
        .trim_start_matches(['.', '-'])
        .replace(|c| !is_allowed(c), "_");
    while name.is_empty()
        || earlier_stages
            .iter()
            .any(|stage| names_clash(&name, &stage.name))
    {
        name.push('_');
    }
    name
}

fn names_clash(left: &str, right: &str) -> bool {
    left == right || is_split_of(left, right) || is_split_of(right, left)
}

/// Whether `name` is `BASE-N`, for some number N.
fn is_split_of(name: &str, base: &str) -> bool {
    name.rsplit_once('-')
        .is_some_and(|(stem, split)| stem == base && split.parse::<u32>().is_ok())
}
