//! Runs one benchmark: starts its server, runs its client several times, and stops the server.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};

use super::benchmark::{Benchmark, ProcessConfig};
use super::client_output::ClientOutput;
use super::commands::Commands;
use super::samples::{Features, Samples};
use crate::error::{Error, OrMachineFault, Result};
use crate::host::binary;
use crate::host::debug_log::OrLog;
use crate::host::files::{read_text, replace_file};
use crate::host::network::endpoint::Endpoint;
use crate::host::network::server::{ReadyCheck, Server, ServerEvent};
use crate::host::process::log::Log;
use crate::host::process::tree::{Exit, Tree, TreeSpec};
use crate::project::syntax::source::Source;
use crate::runners::profiler::Recording;
use crate::runners::profiler::recorder::Recorder;
use crate::runners::profiler::traces::folder_name;
use crate::runners::protocol::{ARTIFACTS_VARIABLE, BenchSettings, PORTS_VARIABLE, Start};

/// The name that a benchmark's server has in profiles.
pub const SERVER: &str = "bench";

/// How many of the part's ports are considered for the server.
const PORTS_TO_TRY: u16 = 32;

/// How many lines from the end of the server's log are printed when a benchmark fails.
const QUOTED_LINES: usize = 40;

/// Why a benchmark has failed.
pub struct TrialError {
    pub error: Error,
    /// Whether the cause is that the server exited.
    pub server_died: bool,
}

impl From<Error> for TrialError {
    fn from(error: Error) -> Self {
        Self {
            error,
            server_died: false,
        }
    }
}

/// Runs the benchmark, and writes `metrics.json` into the part's artifacts if it succeeds.
///
/// In a run that profiles, `recording` receives the profile, even if the benchmark then fails.
pub fn run(
    test: &str,
    benchmark: &Benchmark,
    settings: &BenchSettings,
    start: &Start,
    recording: &mut Option<Recording>,
) -> Result<(), TrialError> {
    let artifacts = PathBuf::from(std::env::var_os(ARTIFACTS_VARIABLE).unwrap_or_default());
    let folder = artifacts.join("bench").join(folder_name(test));
    fs::create_dir_all(&folder).or_machine_fault(|| format!("create {}", folder.display()))?;
    let config_file = folder.join("config.yml");
    write_server_config(benchmark, &settings.project_root, &config_file)?;
    let port = choose_port()?;

    let commands = Commands {
        settings,
        benchmark,
        port,
        config_file,
        ci_run_binary: binary::for_descendants(),
    };
    let (event_sender, events) = mpsc::channel();
    let trial = Trial {
        test,
        commands,
        recorder: recorder(settings, port, &artifacts),
        start,
        folder,
        event_sender,
        events,
    };
    let samples = trial.serve_and_measure(recording)?;

    let metrics = samples.into_metrics().to_text();
    let metrics_file = artifacts.join("metrics.json");
    replace_file(&metrics_file, |file| file.write_all(metrics.as_bytes()))?;
    Ok(())
}

fn write_server_config(benchmark: &Benchmark, project_root: &Path, path: &Path) -> Result<()> {
    let text = match benchmark.server.keys.get("extra_llm_api_config_path") {
        Some(base_file) => {
            let base_text = read_text(&project_root.join(base_file))?;
            benchmark.server_config_text(Some(&Source::new(base_file, &base_text)))?
        }
        None => benchmark.server_config_text(None)?,
    };
    replace_file(path, |file| file.write_all(text.as_bytes()))
}

/// The first of the part's ports that a server can bind even without `SO_REUSEADDR`.
fn choose_port() -> Result<u16> {
    let range = std::env::var(PORTS_VARIABLE).unwrap_or_default();
    let first_port = range.split('-').next().unwrap_or_default();
    let first_port: u16 = first_port
        .parse()
        .or_machine_fault(|| "read CI_RUN_PORTS")?;
    let mut candidates = first_port..first_port.saturating_add(PORTS_TO_TRY);
    let free_port = candidates.find(|&port| !endpoint(port).has_lingering_connections());
    Ok(free_port.unwrap_or(first_port))
}

fn endpoint(port: u16) -> Endpoint {
    Endpoint {
        address: SocketAddrV4::new(Ipv4Addr::LOCALHOST, port),
        sandbox: None,
    }
}

/// The recorder that starts and stops the server's profiler, in a run that profiles.
fn recorder(settings: &BenchSettings, port: u16, artifacts: &Path) -> Option<Recorder> {
    let profiler = settings.commands.profiler.clone()?;
    Some(Recorder {
        server: SERVER.into(),
        profiler,
        endpoint: endpoint(port),
        artifacts: artifacts.to_owned(),
    })
}

/// One attempt at a benchmark.
struct Trial<'a> {
    test: &'a str,
    commands: Commands<'a>,
    recorder: Option<Recorder>,
    start: &'a Start,
    /// Holds the server's config file, and the logs.
    folder: PathBuf,
    /// The process trees of the server and of each client report through clones of this sender.
    event_sender: Sender<Event>,
    events: Receiver<Event>,
}

enum Event {
    Server(ServerEvent),
    ClientExited(Exit),
}

/// A finished run of the client.
struct ClientRun {
    exit: Exit,
    output: ClientOutput,
}

impl Trial<'_> {
    fn serve_and_measure(self, recording: &mut Option<Recording>) -> Result<Samples, TrialError> {
        let mut argv = self.start.wrapper.clone();
        argv.extend(self.commands.server()?);
        // A server can take an hour to start, so look for mistakes in the client's command first.
        self.commands.client(0)?;
        self.commands.check_client_supports_config()?;

        let log_path = self.folder.join("server.log");
        eprintln!(
            "server: {}\nits log: {}",
            argv.join(" "),
            log_path.display()
        );
        let log = LogReader::open_at_end(&log_path)?;
        let server = self.start_server(argv, &log_path)?;
        let result = self.measure(recording);

        // Dropping the server only asks it to stop.
        drop(server);
        self.wait_for_all_processes();
        if result.is_err() {
            print_last_lines(&log.read_new_text());
        }
        result
    }

    fn start_server(&self, argv: Vec<String>, log_path: &Path) -> Result<Server> {
        let commands = &self.commands;
        let mut spec = self.process_spec(argv, &commands.benchmark.server);
        if let Some(recorder) = &self.recorder {
            recorder.prepare(&mut spec);
        }
        let ready = ReadyCheck::Http(commands.settings.commands.ready.clone());
        let sender = self.event_sender.clone();
        Server::start(
            spec,
            endpoint(commands.port).address,
            ready,
            log_path,
            move |event| {
                sender.send(Event::Server(event)).ok();
            },
        )
    }

    /// Waits until the server and every client are gone, so that none is mistaken for a process
    /// that the test has leaked.
    fn wait_for_all_processes(self) {
        // Each process tree drops its sender when it is gone, and the last one closes the channel.
        drop(self.event_sender);
        while self.events.recv().is_ok() {}
    }

    /// Waits for the server to be ready, warms it up, and then takes the samples.
    fn measure(&self, recording: &mut Option<Recording>) -> Result<Samples, TrialError> {
        let bench = &self.commands.settings.commands;
        self.next_event(&format!("before {} answered", bench.ready))?;

        for index in 0..bench.warmup {
            let name = format!("warm-up {} of {}", index + 1, bench.warmup);
            let run = self.run_client(index, &name)?;
            self.check_client_run(&run, &name)?;
        }

        let server_keys = &self.commands.benchmark.server.keys;
        let mut samples = Samples::new(Features {
            streaming: self.commands.client_streams(),
            speculative_decoding: server_keys.contains_key("speculative_config"),
        });
        let run_count = match self.recorder {
            Some(_) => 1,
            None => bench.runs,
        };
        for index in 0..run_count {
            let name = format!("run {} of {run_count}", index + 1);
            let seed = bench.warmup + index;
            let run_client = || self.run_client(seed, &name);
            let run = match &self.recorder {
                Some(recorder) => {
                    let (run, recorded) = recorder.record_during(self.test, run_client);
                    // The recording is kept even if the client failed.
                    *recording = Some(recorded);
                    run?
                }
                None => run_client()?,
            };
            self.check_client_run(&run, &name)?;
            samples
                .add(&run.output)
                .map_err(|problem| client_error(&problem, &name))?;
        }
        Ok(samples)
    }

    /// Runs the client once, and prints its output. `name` identifies the run in messages.
    fn run_client(&self, seed: u32, name: &str) -> Result<ClientRun, TrialError> {
        let mut argv = self.commands.client(seed)?;
        argv.extend_from_slice(&self.start.args);
        eprintln!("{name}: {}", argv.join(" "));

        let mut spec = self.process_spec(argv, &self.commands.benchmark.client);
        let log_path = self.folder.join("client.log");
        let log_writer = Log::attach(&mut spec, &log_path, |_| {})?;
        let log_reader = LogReader::open_at_end(&log_path)?;
        let sender = self.event_sender.clone();
        // If the server dies first, dropping this tree stops the client.
        let _client = Tree::spawn(spec, move |ended| {
            sender.send(Event::ClientExited(ended.exit)).ok();
        })?;

        let exit = self.next_event(&format!("during {name}"));
        log_writer.finish();
        let output = log_reader.read_new_text();
        eprint!("{output}");
        Ok(ClientRun {
            exit: exit?.unwrap_or(Exit::Killed),
            output: ClientOutput::parse(&output),
        })
    }

    /// Fails unless all requests have succeeded and the client has exited with 0.
    fn check_client_run(&self, run: &ClientRun, name: &str) -> Result<()> {
        run.output
            .check_requests(self.commands.expected_requests())
            .map_err(|problem| client_error(&problem, name))?;
        match &run.exit {
            Exit::Code(0) => Ok(()),
            exit => Err(client_error(&exit.to_string(), name)),
        }
    }

    /// Waits until the server is ready, which gives `None`, or until a client exits.
    ///
    /// If the server exits instead, that is an error, whose message includes `when`.
    fn next_event(&self, when: &str) -> Result<Option<Exit>, TrialError> {
        let server_exit = match self.events.recv().or_machine_fault(|| "watch the server")? {
            Event::Server(ServerEvent::Ready) => return Ok(None),
            Event::ClientExited(exit) => return Ok(Some(exit)),
            Event::Server(ServerEvent::LeaderEnded(exit)) => exit,
            Event::Server(ServerEvent::Gone(ended)) => ended.exit,
        };
        Err(TrialError {
            error: Error::Failed(format!("the server {server_exit} ({when})")),
            server_died: true,
        })
    }

    /// Both the server and the client run in the project's root.
    fn process_spec(&self, argv: Vec<String>, config: &ProcessConfig) -> TreeSpec {
        let root = &self.commands.settings.project_root;
        let mut spec = TreeSpec::new(argv, root);
        spec.env = config
            .env
            .iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        spec.env.push(("PWD".into(), root.into()));
        spec
    }
}

fn client_error(problem: &str, run_name: &str) -> Error {
    Error::Failed(format!("the client {problem} ({run_name})"))
}

fn print_last_lines(server_output: &str) {
    let lines: Vec<&str> = server_output.lines().collect();
    let last_lines = &lines[lines.len().saturating_sub(QUOTED_LINES)..];
    eprintln!("the server's last output:\n{}", last_lines.join("\n"));
}

/// Reads only the text that is added to a log from now on. Every run of the client, and every
/// attempt at a test, appends to the same logs.
struct LogReader(File);

impl LogReader {
    fn open_at_end(path: &Path) -> Result<Self> {
        Self::try_open_at_end(path).or_machine_fault(|| format!("open {}", path.display()))
    }

    fn try_open_at_end(path: &Path) -> io::Result<Self> {
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(path)?;
        file.seek(SeekFrom::End(0))?;
        Ok(Self(file))
    }

    fn read_new_text(mut self) -> String {
        let mut bytes = Vec::new();
        self.0
            .read_to_end(&mut bytes)
            .or_log("read a benchmark's log");
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
