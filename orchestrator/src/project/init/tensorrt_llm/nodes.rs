//! Gives a stage that spans several nodes the commands with which upstream starts it.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::stage_names::count_in_name;
use crate::project::config::Ranks;
use crate::project::init::proposed_stage::ProposedStage;

/// One MPI task for each GPU. The launcher, which TensorRT-LLM's wheel puts on the `PATH`, runs
/// pytest in task 0 and a model worker in each other task. The stage therefore has no `ranks`.
const ONE_SERVER: [&str; 6] = [
    "srun",
    "--mpi=pmix",
    "--kill-on-bad-exit=1",
    "--ntasks={gpus}",
    "--ntasks-per-node={gpus_per_node}",
    "trtllm-llmapi-launch",
];

/// Starts a copy of pytest for each role of a disaggregated test.
const START_ROLES: &str = include_str!("start_roles.sh");

/// Matches the servers in a list's name, as in `ctx1_node1_gpu4_gen2_node2_gpu8`. The numbers are
/// how many servers of a kind there are, and the nodes and GPUs of each.
static SERVERS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = "(?i)(?<kind>ctx|gen)(?<count>[0-9]{1,3})\
                   [-_]node(?<nodes>[1-9][0-9]?)[-_]gpu(?<gpus>[0-9]{1,3})";
    Regex::new(pattern).expect("a valid expression")
});

/// Changes nothing unless the stage's name has a word such as `2_Nodes`.
pub fn spread_over_nodes(stage: &mut ProposedStage) {
    let Some(nodes) = count_in_name(&stage.name, "_Nodes").filter(|&nodes| nodes > 1) else {
        return;
    };
    let config = &mut stage.config;
    config.nodes = Some(nodes);

    let context = config.context.clone().unwrap_or_default();
    let mut groups: Vec<_> = SERVERS.captures_iter(&context).collect();
    if groups.is_empty() {
        groups = SERVERS.captures_iter(&stage.name).collect();
    }
    if groups.is_empty() {
        config.wrapper = Some(ONE_SERVER.map(String::from).into());
        return;
    }

    // The proxy and the benchmark's client are copies of pytest too.
    let mut copies = 2;
    for group in &groups {
        copies += server_count(group);
        let variable = format!("{}_SERVERS", group["kind"].to_uppercase());
        let layout = format!("{} {} {}", &group["count"], &group["nodes"], &group["gpus"]);
        config.env.insert(variable, layout);
    }
    config.ranks = copies.try_into().ok().map(Ranks::Exactly);
    config.wrapper = Some(
        ["bash", "-c", START_ROLES, "start-roles"]
            .map(String::from)
            .into(),
    );
}

fn server_count(group: &Captures) -> u16 {
    group["count"].parse().unwrap_or_default()
}

/// The number of nodes for a stage that no Jenkins table describes. Upstream's lists for several
/// nodes say so in their names. Its GB200 and GB300 nodes have 4 GPUs, and all others have 8.
pub fn nodes_for_list(context_name: &str, hardware: &str, gpus: u32) -> u32 {
    if !context_name.contains("multi_node") {
        return 1;
    }
    let gpus_per_node = if hardware.starts_with("GB") { 4 } else { 8 };
    gpus.div_ceil(gpus_per_node)
}
