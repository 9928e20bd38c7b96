//! Looks up the stages to inspect, and the entries that each selects.

use crate::error::Result;
use crate::plan::check::subject::Staged;
use crate::project::Project;
use crate::project::config::stage::Stage;
use crate::project::lists::test_db::Lists;

/// Returns every stage of the project, each with all its splits together.
pub fn all_stages(project: &Project) -> Result<Vec<Stage>> {
    let names = project.config.stages.keys();
    names.map(|name| project.stage(Some(name))).collect()
}

pub fn with_entries(project: &Project, stages: Vec<Stage>, lists: &Lists) -> Vec<Staged> {
    stages
        .into_iter()
        .map(|stage| {
            let location = project.location_of("stages", &stage.base);
            Staged::new(stage, location, lists)
        })
        .collect()
}
