//! Looks up the stages to inspect, and the entries that each selects.

use crate::error::Result;
use crate::plan::check::input::StageWithEntries;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::lists::test_db::Lists;

/// Returns every stage of the project, each with all its splits together.
pub fn all_stages(project: &Project) -> Result<Vec<Stage>> {
    let names = project.config.stages.keys();
    names.map(|name| project.stage(Some(name))).collect()
}

pub fn with_entries(project: &Project, stages: Vec<Stage>, lists: &Lists) -> Vec<StageWithEntries> {
    stages
        .into_iter()
        .map(|stage| {
            let location = project.location_of_key("stages", &stage.base);
            StageWithEntries::new(stage, location, lists)
        })
        .collect()
}
