//! Decides which stages to propose. They come from the tables of the Jenkins script where possible,
//! and otherwise from the conditions of the lists' blocks.

use super::block_stages::add_stages_for_blocks;
use super::facts::{declare_probed_facts, facts_of};
use super::jenkins_tables::{self, Row};
use super::nodes::spread_over_nodes;
use super::paths::JENKINS_SCRIPT;
use super::perf_options::add_perf_options;
use super::stage_names;
use crate::project::config::stage::StageConfig;
use crate::project::init::inspection::TensorRtLlmCheckout;
use crate::project::init::proposed_stage::{ProposedStage, unused_name};
use crate::project::lists::condition::MissingFact;
use crate::project::lists::test_db::{Lists, select};

/// The `stages` section of the new project file.
pub struct StagesSection {
    /// Lines of YAML comment that say where the stages came from, and which rows were left out.
    pub comments: String,
    pub stages: Vec<ProposedStage>,
}

pub fn propose_stages(checkout: &TensorRtLlmCheckout) -> StagesSection {
    let lists = &checkout.lists;
    let code = jenkins_tables::strip_comments(&checkout.jenkins_script);
    let rows = jenkins_tables::parse_rows(&code);
    let mut section = if rows.is_empty() {
        stages_from_blocks(lists)
    } else {
        let mut section = stages_from_rows(&rows, lists);
        add_stages_outside_tables(&code, &rows, lists, &mut section.stages);
        section
    };
    for stage in &mut section.stages {
        spread_over_nodes(stage);
        add_perf_options(stage, lists);
    }
    section
}

fn stages_from_blocks(lists: &Lists) -> StagesSection {
    let mut stages = Vec::new();
    for (name, context) in &lists.contexts {
        add_stages_for_blocks(name, context, &mut stages);
    }
    let comments =
        format!("# With no table in {JENKINS_SCRIPT}, these were made to reach every block.\n");
    StagesSection { comments, stages }
}

fn stages_from_rows(rows: &[Row], lists: &Lists) -> StagesSection {
    let mut comments = format!("# From the tables of {JENKINS_SCRIPT}.\n");
    let mut stages = Vec::new();
    for row in rows {
        if let Some(stage) = stage_from_row(row, lists, &stages) {
            stages.push(stage);
        } else {
            let Row { name, context, .. } = row;
            comments += &format!("# Left out: {name}, which selects nothing from {context}.\n");
        }
    }
    StagesSection { comments, stages }
}

/// Returns `None` if the stage would select no entry.
fn stage_from_row(
    row: &Row,
    lists: &Lists,
    earlier_stages: &[ProposedStage],
) -> Option<ProposedStage> {
    let context = lists.contexts.get(&row.context)?;
    let mut config = StageConfig {
        splits: row.splits,
        ..stage_names::config_from_name(&row.name, &row.context, row.gpus)
    };
    declare_probed_facts(&mut config, &row.name, context);
    let entries = select(
        &context.blocks,
        &facts_of(&config),
        MissingFact::Passes,
        None,
    );
    if entries.is_empty() {
        return None;
    }

    Some(ProposedStage {
        name: unused_name(&row.name, earlier_stages),
        config,
        comment: None,
    })
}

/// Adds on-demand stages for each context that the Jenkins script quotes, but that no row uses.
fn add_stages_outside_tables(
    code: &str,
    rows: &[Row],
    lists: &Lists,
    stages: &mut Vec<ProposedStage>,
) {
    let first_added = stages.len();
    for (name, context) in &lists.contexts {
        let is_quoted = code.split(['"', '\'']).any(|quoted| quoted == name);
        let has_row = rows.iter().any(|row| row.context == *name);
        if is_quoted && !has_row {
            add_stages_for_blocks(name, context, stages);
        }
    }
    for stage in &mut stages[first_added..] {
        stage.config.on_demand = true;
        stage.comment = Some("Jenkins runs this list outside its tables".into());
    }
}
