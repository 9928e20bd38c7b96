//! Takes hold of the nodes of a stage that spans several, and checks their GPUs.

use std::path::Path;

use super::stage_session::{HeldNodes, Session};
use super::variables::ports_needed;
use crate::error::{Diagnostic, Error, OrMachineFault, Result};
use crate::host::binary;
use crate::host::nodes::NodeGpu;
use crate::host::nodes::allocation::nodes_of_this_job;
use crate::host::nodes::group::{HeldNode, NodeGroup};
use crate::host::scratch::Scratch;
use crate::host::text::counted;
use crate::project::config::Suite;

impl Session<'_> {
    /// Starts a step on each of the stage's nodes. Returns the reason if this job lacks the nodes.
    pub(super) fn hold_nodes(&self) -> Result<Option<String>> {
        let wanted = self.stage.nodes() as usize;
        if wanted == 1 || self.held_nodes.get().is_some() {
            return Ok(None);
        }
        let mut nodes = nodes_of_this_job()?;
        if nodes.len() < wanted {
            return Ok(Some(self.describe_missing_nodes(nodes.len())));
        }
        nodes.truncate(wanted);

        let shared_folder = self.new_folder_on_all_nodes()?;
        let group = NodeGroup::hold(
            nodes,
            binary::for_others(shared_folder.path())?,
            ports_needed(&self.project.config),
            self.settings.simulate_gpus.clone(),
        )?;
        self.held_nodes.get_or_init(|| HeldNodes {
            group,
            shared_folder,
        });
        Ok(None)
    }

    fn describe_missing_nodes(&self, available: usize) -> String {
        let situation = if available == 0 {
            "ci-run is not on a node of a Slurm job, as under `pipeline --executor slurm`"
                .to_owned()
        } else {
            format!("this Slurm job has {}", counted(available, "node"))
        };
        let stage = &self.stage;
        format!(
            "stage {} spans {} nodes, but {situation}",
            stage.name,
            stage.nodes()
        )
    }

    /// The checkout is the one place that all nodes are sure to share.
    fn new_folder_on_all_nodes(&self) -> Result<Scratch> {
        let root = self.project.state_dir()?.join("tmp");
        let create = |root: &Path| {
            std::fs::create_dir_all(root)?;
            Scratch::new(&root.canonicalize()?)
        };
        create(&root).or_machine_fault(|| format!("make a folder in {}", root.display()))
    }

    /// The nodes apart from the one on which ci-run runs.
    fn other_nodes(&self) -> &[HeldNode] {
        self.node_group().map_or(&[], |group| &group.nodes[1..])
    }

    fn suitable_gpus<'n>(&self, node: &'n HeldNode) -> Vec<&'n NodeGpu> {
        let suits = |gpu: &&NodeGpu| {
            let model = gpu.model.as_ref();
            model.is_none_or(|model| self.stage.accepts_device(model))
        };
        node.gpus.iter().filter(suits).collect()
    }

    /// Describes the first of the other nodes that lacks its share of the stage's GPUs.
    pub(super) fn gpu_shortage_on_other_nodes(&self) -> Option<String> {
        let needed = self.stage.gpus_per_node() as usize;
        let mut nodes = self.other_nodes().iter();
        let node = nodes.find(|node| self.suitable_gpus(node).len() < needed)?;
        Some(format!(
            "stage {} needs {needed} x {} on each node, but {} has {}",
            self.stage.name,
            self.stage.gpu_kind(),
            node.node.name,
            self.suitable_gpus(node).len()
        ))
    }

    /// The names in reports of the stage's GPUs on the other nodes.
    pub fn gpu_labels_on_other_nodes(&self) -> Vec<String> {
        let mut labels = Vec::new();
        for node in self.other_nodes() {
            let gpus = self.suitable_gpus(node).into_iter();
            for gpu in gpus.take(self.stage.gpus_per_node() as usize) {
                labels.push(format!("{} {}", node.node.name, gpu.label));
            }
        }
        labels
    }

    /// Refuses a server that is placed on a node which the stage does not have.
    pub fn check_server_node(&self, server: usize) -> Result<()> {
        let (name, server) = self
            .project
            .config
            .servers
            .get_index(server)
            .expect("a server");
        let nodes = self.stage.nodes();
        match server.node {
            Some(node) if nodes > 1 && node >= nodes => Err(Error::input(format!(
                "server {name} is placed on node {node}, but stage {} has only nodes 0 to {}",
                self.stage.name,
                nodes - 1
            ))),
            _ => Ok(()),
        }
    }

    /// Refuses namespaces, from which the other nodes could not be reached.
    pub fn check_suite_suits_nodes(&self, name: &str, suite: &Suite) -> Result<()> {
        if self.node_group().is_none() || suite.isolate.is_empty() {
            return Ok(());
        }
        let message = format!("suite {name} sets `isolate`, which cannot span nodes");
        let help = "a part has its nodes to itself, so use a suite without `isolate`";
        Err(Diagnostic::new(message).help(help).into())
    }
}
