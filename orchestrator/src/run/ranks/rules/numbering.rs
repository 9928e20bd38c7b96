//! Gives each agent its rank, and the variables that its launcher has not set.

use crate::runners::protocol::NODE_VARIABLE;
use crate::runners::protocol::PORTS_VARIABLE;
use crate::runners::protocol::RankNode;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The variables in which torchrun, Open MPI, PMIx, MPICH and Slurm number their ranks.
pub const RANK_VARIABLES: [&str; 5] = [
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "SLURM_PROCID",
];

/// What the launcher has told an agent about its place.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hello {
    /// Slurm's name for the node.
    pub node: Option<String>,
    /// The values of the variables in which launchers number their ranks.
    pub numbers: BTreeMap<String, usize>,
}

/// One agent's place among the ranks.
#[derive(Debug, PartialEq)]
pub struct Place {
    pub rank: usize,
    pub env: Vec<(String, String)>,
}

/// Returns a place for each agent, in the order of `agents`.
pub fn place(agents: &[Hello], nodes: &[RankNode], count_is_declared: bool) -> Vec<Place> {
    // Launchers nest, and a variable may be left from an outer one. Only the innermost launcher's
    // variable numbers all agents.
    let by_launcher = RANK_VARIABLES
        .into_iter()
        .find_map(|variable| Some((variable, numbers_in(agents, variable)?)));
    let (variable, ranks) = by_launcher.unwrap_or(("", (0..agents.len()).collect()));
    let needs_torch_variables = variable != "RANK" && count_is_declared;

    let mut places = Vec::new();
    for (agent, &rank) in agents.iter().zip(&ranks) {
        let mut env = node_variables(agent, nodes);
        if needs_torch_variables {
            let on_same_node: Vec<usize> = (0..agents.len())
                .filter(|&other| agents[other].node == agent.node)
                .map(|other| ranks[other])
                .collect();
            env.extend(torch_variables(rank, agents.len(), &on_same_node));
        }
        places.push(Place { rank, env });
    }
    places
}

/// The agents' values of the variable, if they are exactly 0, 1, 2 and so on in some order.
fn numbers_in(agents: &[Hello], variable: &str) -> Option<Vec<usize>> {
    let numbers: Vec<usize> = agents
        .iter()
        .map(|agent| agent.numbers.get(variable).copied())
        .collect::<Option<_>>()?;
    let mut sorted = numbers.clone();
    sorted.sort_unstable();
    sorted.into_iter().eq(0..agents.len()).then_some(numbers)
}

/// The variables that torchrun sets, so that `init_process_group` works under any launcher.
fn torch_variables(rank: usize, count: usize, on_same_node: &[usize]) -> Vec<(String, String)> {
    let local_rank = on_same_node.iter().filter(|&&other| other < rank).count();
    let variables = [
        ("RANK", rank),
        ("WORLD_SIZE", count),
        ("LOCAL_RANK", local_rank),
        ("LOCAL_WORLD_SIZE", on_same_node.len()),
    ];
    variables
        .map(|(name, value)| (name.to_owned(), value.to_string()))
        .into()
}

fn node_variables(agent: &Hello, nodes: &[RankNode]) -> Vec<(String, String)> {
    let is_agents_node = |node: &RankNode| agent.node.as_ref() == Some(&node.name);
    let Some(index) = nodes.iter().position(is_agents_node) else {
        return Vec::new();
    };
    vec![
        (NODE_VARIABLE.to_owned(), index.to_string()),
        (PORTS_VARIABLE.to_owned(), nodes[index].spare_ports.clone()),
    ]
}
