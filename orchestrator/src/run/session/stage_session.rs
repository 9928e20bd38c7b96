//! The state that set-up, collection and the tests of one stage share.

use super::part_nodes::PartNodes;
use crate::host::nodes::group::NodeGroup;
use crate::host::scratch::temporary_root;
use crate::plan::affected::decision::Mode;
use crate::results::uses::Trace;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use super::checkout::CheckoutWatch;
use super::variables::Variables;
use crate::error::{OrMachineFault, Result};
use crate::host::clock::Stopwatch;
use crate::host::gpu::Pool;
use crate::host::hash::hash;
use crate::host::scratch::Scratch;
use crate::host::signals;
use crate::project::Project;
use crate::project::config::Suite;
use crate::project::config::stage::Stage;
use crate::results::journal::record::Settings;

/// One command's work on one stage, with its clock and its temporary folder.
///
/// This is not a runner's session, such as pytest's. For those, see `run::runner_sessions`.
pub struct Session<'p> {
    pub project: &'p Project,
    pub stage: Stage,
    pub settings: Settings,
    /// Measures the time since the session began, against which `global_timeout` is checked.
    pub stopwatch: Stopwatch,
    pub began_at: jiff::Timestamp,
    /// Shared by the parts that this command runs side by side.
    pub run_id: String,
    /// The output of workers and servers also goes to the console, as `--stream` asks.
    pub streams_output: bool,
    /// Set if new plans are to be made with `--affected`.
    pub affected: Option<Affected>,
    /// The root of another checkout of the project, whose files count as its own in a stack.
    pub other_root: Option<PathBuf>,
    /// Set only while the session records what its tests use.
    pub(super) recording: OnceLock<Recording>,
    /// The GPUs here that suit the stage, for processes that hold no lease. It is filled on first
    /// use, with `None` if the GPUs cannot be discovered.
    pub(super) unleased_pool: OnceLock<Option<Pool>>,
    /// Set only in a session that runs tests.
    pub(super) checkout_watch: OnceLock<CheckoutWatch>,
    /// Set only while the session runs on several nodes.
    pub(super) held_nodes: OnceLock<HeldNodes>,
    scratch: Scratch,
    sockets_made: AtomicUsize,
}

#[derive(Clone, Copy)]
pub struct Affected {
    pub mode: Mode,
    /// Whether the tests will run on this machine, so that its hardware and kernel matter.
    pub runs_here: bool,
}

pub(super) struct Recording {
    /// Holds the recorder and the traces.
    pub folder: PathBuf,
    pub has_recorder: bool,
    pub traces: Mutex<Vec<Trace>>,
}

/// What a session has on the nodes of a stage that spans several.
pub(super) struct HeldNodes {
    pub group: NodeGroup,
    /// A temporary folder that all nodes can see.
    pub shared_folder: Scratch,
}

impl<'p> Session<'p> {
    pub fn new(project: &'p Project, stage: Stage, settings: Settings) -> Result<Self> {
        // From here on, a signal does not kill the process before it has cleaned up.
        signals::listen(|_| false)?;
        let root = temporary_root();
        let scratch = Scratch::new(&root)
            .or_machine_fault(|| format!("make a folder in {}", root.display()))?;
        let began_at = jiff::Timestamp::now();
        let run_id = hash(&(host_name(), std::process::id(), began_at.to_string()));
        Ok(Self {
            project,
            stage,
            settings,
            stopwatch: Stopwatch::start(),
            began_at,
            run_id,
            streams_output: false,
            affected: None,
            other_root: None,
            recording: OnceLock::new(),
            unleased_pool: OnceLock::new(),
            checkout_watch: OnceLock::new(),
            held_nodes: OnceLock::new(),
            scratch,
            sockets_made: AtomicUsize::new(0),
        })
    }

    /// Starts to watch the checkout, or returns the watch that has started already.
    ///
    /// Call it before `setup`, so that a build counts as the code that was checked out when it
    /// began.
    pub fn watch_checkout(&self) -> &CheckoutWatch {
        self.checkout_watch
            .get_or_init(|| CheckoutWatch::start(&self.project.root))
    }

    pub fn new_socket_path(&self) -> PathBuf {
        let number = self.sockets_made.fetch_add(1, Ordering::Relaxed);
        self.scratch.path().join(format!("{number}.sock"))
    }

    /// The nodes on which the session runs, if they are several.
    pub fn node_group(&self) -> Option<&NodeGroup> {
        self.held_nodes.get().map(|held| &held.group)
    }

    /// Creates a folder that is removed when the session ends.
    pub fn scratch_folder(&self, name: &str) -> Result<PathBuf> {
        create_folder(&self.scratch, name)
    }

    /// Like [`Self::scratch_folder`], but all of the session's nodes can see the folder.
    pub fn folder_on_all_nodes(&self, name: &str) -> Result<PathBuf> {
        match self.held_nodes.get() {
            Some(held) => create_folder(&held.shared_folder, name),
            None => self.scratch_folder(name),
        }
    }

    /// The time limit for each import, and for each test that has no limit of its own.
    pub fn timeout(&self) -> Duration {
        let from_flag = self
            .settings
            .timeout_s
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        from_flag.unwrap_or(self.project.config.timeout_in(&self.stage.config))
    }

    /// The time until `global_timeout` runs out.
    pub fn time_left(&self) -> Duration {
        match self.project.config.global_timeout_in(&self.stage.config) {
            Some(limit) => limit.saturating_sub(self.stopwatch.elapsed()),
            None => Duration::MAX,
        }
    }

    pub fn variables_for_part(
        &self,
        part: String,
        first_port: u16,
        artifacts: PathBuf,
        temporary: PathBuf,
    ) -> Variables<'_> {
        Variables {
            config: &self.project.config,
            stage: &self.stage,
            part,
            seed: &self.settings.seed,
            first_port,
            artifacts,
            temporary,
            gpus: self.stage.gpus(),
            nodes: PartNodes::of(self.node_group()),
            rendezvous_ports: None,
        }
    }

    /// Dummy variables for the processes that belong to no part, such as set-up and collection.
    ///
    /// These processes need them because test files may read the variables at import. The part's
    /// name and the ports are the same on every machine, and nothing listens on the ports.
    pub fn dummy_variables(&self) -> Result<Variables<'_>> {
        let first_port = 1;
        let artifacts = self.scratch_folder("artifacts")?;
        let temporary = self.scratch_folder("t")?;
        Ok(Variables {
            nodes: PartNodes::Pretended(self.stage.nodes()),
            ..self.variables_for_part("part0".into(), first_port, artifacts, temporary)
        })
    }

    /// The suite's root folder, with symbolic links resolved.
    ///
    /// A process's working directory has no links in it, and pytest's ids go wrong if its rootdir
    /// differs from that directory.
    pub fn root_of(&self, suite: &Suite) -> PathBuf {
        let root = self.project.root.join(&suite.root);
        root.canonicalize().unwrap_or(root)
    }

    /// The suite's position in the project file, which stands for the suite in file names.
    pub fn suite_number(&self, suite: &str) -> usize {
        let suites = &self.project.config.suites;
        suites.get_index_of(suite).unwrap_or_default()
    }
}

fn create_folder(scratch: &Scratch, name: &str) -> Result<PathBuf> {
    let folder = scratch.path().join(name);
    std::fs::create_dir_all(&folder).or_machine_fault(|| format!("create {}", folder.display()))?;
    Ok(folder)
}

pub fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

/// The caller's `PYTHONHASHSEED`, or else a fixed one. For `random`, one number is drawn here,
/// because all processes of a run must agree on the iteration order of a set.
pub fn python_hash_seed() -> String {
    match std::env::var("PYTHONHASHSEED").unwrap_or_default().as_str() {
        "" => "0".to_owned(),
        "random" => jiff::Timestamp::now().subsec_nanosecond().to_string(),
        given => given.to_owned(),
    }
}
