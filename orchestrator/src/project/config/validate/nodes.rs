//! Checks the keys for ranks and nodes: `wrapper`, `ranks`, `nodes` and a server's `node`.

use super::placeholders::IN_WORKER;
use super::validator::Validator;
use crate::project::config::stage::Stage;

const MAX_NODES: u32 = 1024;

impl Validator<'_> {
    pub fn check_ranks_and_nodes(&mut self) {
        let config = self.config;
        let names = config.stages.keys();
        let stages: Vec<Stage> = names.filter_map(|name| config.stage(name).ok()).collect();
        for stage in &stages {
            self.check_stage_nodes(stage);
        }

        let any_stage_has_wrapper = stages.iter().any(|stage| stage.config.wrapper.is_some());
        for (name, suite) in &config.suites {
            if suite.ranks.is_some() && suite.wrapper.is_empty() && !any_stage_has_wrapper {
                self.report_ranks_without_wrapper(&["suites", name, "ranks"]);
            }
        }

        let most_nodes = stages.iter().map(Stage::nodes).max().unwrap_or(1);
        for (name, server) in &config.servers {
            if server.node.is_some_and(|node| node >= most_nodes) {
                let help = "nodes count from 0; give a stage more `nodes`";
                self.report(&["servers", name, "node"], "no stage has this node", help);
            }
        }
    }

    fn check_stage_nodes(&mut self, stage: &Stage) {
        let at = |key| ["stages", &stage.name, key];
        if let Some(wrapper) = &stage.config.wrapper {
            self.check_arguments(&at("wrapper"), wrapper, IN_WORKER);
        }
        let mut suites = self.config.suites.values();
        if stage.config.ranks.is_some() && suites.all(|suite| stage.wrapper_of(suite).is_empty()) {
            self.report_ranks_without_wrapper(&at("ranks"));
        }

        let Some(nodes) = stage.config.nodes else {
            return;
        };
        self.check_in_range(&at("nodes"), nodes, 1..=MAX_NODES);
        if !stage.gpus().is_multiple_of(stage.nodes()) {
            let message = format!(
                "{} GPUs cannot be spread evenly over {nodes} nodes",
                stage.gpus()
            );
            self.report(&at("gpus"), &message, "give the total over all nodes");
        }
    }

    fn report_ranks_without_wrapper(&mut self, path: &[&str]) {
        let help = "add one, such as `wrapper: [torchrun, \"--nproc-per-node={gpus}\"]`";
        self.report(path, "no `wrapper` starts these ranks", help);
    }
}
