//! What set-up, collection and the run of one stage have in common.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::checkout::CheckoutWatch;
use super::variables::Variables;
use crate::error::{Diagnostic, OrMachine, Result};
use crate::host::clock::Stopwatch;
use crate::host::gpu::Pool;
use crate::host::hash::hash;
use crate::host::network::server::Ready;
use crate::host::process::tree::Spec;
use crate::host::scratch::Scratch;
use crate::host::secrets;
use crate::project::Project;
use crate::project::config::Suite;
use crate::project::config::stage::Stage;
use crate::results::journal::record::Settings;
use crate::run::worker::link::Invocation;
use crate::runners::protocol::{BenchSettings, Role, Start};
use crate::runners::registry::runner_of;
use crate::runners::runner::Launch;

/// A Unix socket's path may have 107 bytes, and tests put theirs deep inside TMPDIR.
const LONGEST_TEMPORARY_ROOT: usize = 32;

pub struct Session<'p> {
    pub project: &'p Project,
    pub stage: Stage,
    pub settings: Settings,
    pub stopwatch: Stopwatch,
    pub began_at: jiff::Timestamp,
    /// Shared by the parts that this command runs side by side.
    pub run_id: String,
    /// The GPUs here that suit the stage, for processes that hold no lease. `None` if they cannot be found out.
    pub unleased: OnceLock<Option<Pool>>,
    /// Set once the session is to run tests.
    pub checkout: OnceLock<CheckoutWatch>,
    scratch: Scratch,
    sockets_made: AtomicUsize,
}

impl<'p> Session<'p> {
    pub fn new(project: &'p Project, stage: Stage, settings: Settings) -> Result<Self> {
        crate::host::signals::listen(|_| false)?;
        let root = Some(std::env::temp_dir())
            .filter(|root| root.is_absolute() && root.as_os_str().len() <= LONGEST_TEMPORARY_ROOT);
        let root = root.unwrap_or_else(|| "/tmp".into());
        let scratch =
            Scratch::new(&root).or_machine(|| format!("make a folder in {}", root.display()))?;
        let began_at = jiff::Timestamp::now();
        let run_id = hash(&(host_name(), std::process::id(), began_at.to_string()));
        Ok(Self {
            project,
            stage,
            settings,
            stopwatch: Stopwatch::start(),
            began_at,
            run_id,
            unleased: OnceLock::new(),
            checkout: OnceLock::new(),
            scratch,
            sockets_made: AtomicUsize::new(0),
        })
    }

    /// Call it before `setup`, so that what is built counts as the code of that moment.
    pub fn watch_checkout(&self) -> &CheckoutWatch {
        self.checkout
            .get_or_init(|| CheckoutWatch::start(&self.project.root))
    }

    pub fn new_socket_path(&self) -> PathBuf {
        self.scratch.path().join(format!(
            "{}.sock",
            self.sockets_made.fetch_add(1, Ordering::Relaxed)
        ))
    }

    /// A folder that is removed when the session ends.
    pub fn scratch(&self, name: &str) -> Result<PathBuf> {
        let folder = self.scratch.path().join(name);
        std::fs::create_dir_all(&folder).or_machine(|| format!("create {}", folder.display()))?;
        Ok(folder)
    }

    /// The limit for each test without one of its own, and for each import.
    pub fn timeout(&self) -> Duration {
        let given = self
            .settings
            .timeout_s
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        given.unwrap_or(self.project.config.timeout.0)
    }

    pub fn time_left(&self) -> Duration {
        self.project
            .config
            .global_timeout
            .map_or(Duration::MAX, |limit| {
                limit.0.saturating_sub(self.stopwatch.elapsed())
            })
    }

    pub fn variables(
        &self,
        part: String,
        first_port: u16,
        artifacts: PathBuf,
        temporary: PathBuf,
    ) -> Variables<'_> {
        let (config, stage, seed) = (&self.project.config, &self.stage, &self.settings.seed);
        Variables {
            config,
            stage,
            part,
            seed,
            first_port,
            artifacts,
            temporary,
        }
    }

    /// Test files may read their variables as they are imported, so set-up and collection have them too.
    /// The values are the same everywhere, and nothing listens on the ports.
    pub fn stand_in_variables(&self) -> Result<Variables<'_>> {
        Ok(self.variables(
            "part0".into(),
            1,
            self.scratch("artifacts")?,
            self.scratch("t")?,
        ))
    }

    /// Without links: a runner's working directory has none, and pytest's ids go wrong if its rootdir differs from that.
    pub fn root_of(&self, suite: &Suite) -> PathBuf {
        let root = self.project.root.join(&suite.root);
        root.canonicalize().unwrap_or(root)
    }

    /// How to start a process of a suite's runner. `folder` is for files of its own. With `pdb`, failures stop there.
    pub fn invocation(
        &self,
        name: &str,
        variables: &Variables,
        folder: &Path,
        role: Role,
        pdb: bool,
    ) -> Result<Invocation> {
        let suite = &self.project.config.suites[name];
        let root = self.root_of(suite);
        if !root.is_dir() {
            let error = Diagnostic::new(format!(
                "the root of suite {name}, {}, is not a folder",
                suite.root.display()
            ));
            return Err(error.help("`root` starts at the project root").into());
        }
        let of_stage = self
            .stage
            .config
            .args_for(name)
            .filter(|_| runner_of(suite).takes_stage_args());
        let mut args = variables.expand_all(suite.args.iter().chain(of_stage), None);
        for word in &self.settings.runner_args {
            args.push(secrets::from_references(word)?);
        }
        let is_worker = matches!(role, Role::Worker { .. });
        let mut wrapper = variables.expand_all(suite.wrapper.iter().filter(|_| is_worker), None);
        if let Some(program) = wrapper.first_mut() {
            *program = self.program(program).to_string_lossy().into_owned();
        }
        let index = self
            .project
            .config
            .suites
            .get_index_of(name)
            .unwrap_or_default();
        let shared = self.scratch(&format!("suite{index}"))?;
        let launch = Launch {
            python: &self.program(&suite.python),
            root: &root,
            args: &args,
            wrapper: &wrapper,
            registered: &suite.registered,
            shared: &shared,
            pdb,
        };

        let mut spec = Spec::new(runner_of(suite).command(&launch)?, &root);
        spec.env = variables.env([&suite.env, &self.stage.config.env], None);
        super::variables::extend_python_path(&mut spec.env, &root, &suite.pythonpath);
        spec.env.push(("PWD".into(), root.into()));

        let bench = suite.bench.clone().map(|mut commands| {
            commands.profiler = self.bench_profiler(name);
            let placeholders = variables.used_in(
                commands
                    .server
                    .iter()
                    .chain(commands.client.iter().flatten()),
            );
            Box::new(BenchSettings {
                commands,
                project_root: self.project.root.clone(),
                placeholders,
            })
        });
        let start = Start {
            role,
            args,
            wrapper,
            shared,
            folder: folder.to_owned(),
            project_root: self
                .project
                .root
                .canonicalize()
                .unwrap_or_else(|_| self.project.root.clone()),
            part_count: 1,
            // As long as xdist's.
            run_id: format!("{}{}", self.run_id, hash(&self.run_id)),
            bench,
            secrets: secrets::pieces_for_workers(),
            ..Start::default()
        };
        Ok(Invocation {
            spec,
            start,
            address: self.new_socket_path(),
        })
    }

    /// How to start a server, and how to tell that it is ready.
    pub fn server(&self, index: usize, variables: &Variables) -> (Spec, Ready) {
        let about = &self.project.config.servers[index];
        let mut spec = Spec::new(
            variables.expand_all(&about.command, Some(index)),
            &self.project.root,
        );
        (spec.env, spec.grace) = (
            variables.env([&self.stage.config.env, &about.env], Some(index)),
            about.grace.0,
        );
        let ready = match (&about.ready.http, &about.ready.log) {
            (Some(path), _) => Ready::Http(path.clone()),
            (None, Some(pattern)) => Ready::Log(pattern.0.clone()),
            (None, None) => Ready::Tcp,
        };
        (spec, ready)
    }

    /// A program with a slash in it is a path from the project root, although workers run in their suite's.
    pub fn program(&self, name: &str) -> OsString {
        if name.contains('/') {
            self.project.root.join(name).into()
        } else {
            name.into()
        }
    }
}

pub fn host_name() -> String {
    rustix::system::uname()
        .nodename()
        .to_string_lossy()
        .into_owned()
}

/// The caller's `PYTHONHASHSEED`, or a fixed one. All processes of a run must agree on the order of a set.
pub fn seed() -> String {
    match std::env::var("PYTHONHASHSEED").unwrap_or_default().as_str() {
        "" => "0".to_owned(),
        "random" => jiff::Timestamp::now().subsec_nanosecond().to_string(),
        given => given.to_owned(),
    }
}
