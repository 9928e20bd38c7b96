//! One benchmark: its server from start to end, and the runs of its client.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::sync::mpsc::{Receiver, Sender};

use super::commands::Commands;
use super::config_file::{Benchmark, Side};
use super::labels::{Samples, check_requests};
use crate::error::{Error, OrMachine, Result};
use crate::host::binary;
use crate::host::files::{read_text, replace_file};
use crate::host::network::endpoint::Endpoint;
use crate::host::network::server::{Ready, Server, ServerEvent};
use crate::host::process::log::Log;
use crate::host::process::tree::{Exit, Spec, Tree};
use crate::project::syntax::source::Source;
use crate::runners::profiler::Recording;
use crate::runners::profiler::recorder::Recorder;
use crate::runners::profiler::traces::folder_name;
use crate::runners::protocol::{BenchSettings, Start};

/// What a profile calls the server of a benchmark.
pub const SERVER: &str = "bench";

/// A server gets the first of so many of the part's ports that it can bind even without `SO_REUSEADDR`.
const PORTS_TO_TRY: u16 = 32;
const QUOTED_LINES: usize = 40;

enum Event {
    Server(ServerEvent),
    ClientGone(Exit),
}

struct Trial<'t> {
    test: &'t str,
    commands: Commands<'t>,
    recorder: Option<Recorder>,
    start: &'t Start,
    folder: &'t Path,
    server_died: &'t Cell<bool>,
    send: Sender<Event>,
    inbox: Receiver<Event>,
}

/// Leaves `metrics.json` in the part's artifacts if all went well.
pub fn run(
    test: &str,
    benchmark: &Benchmark,
    settings: &BenchSettings,
    start: &Start,
    recording: &mut Option<Recording>,
    server_died: &Cell<bool>,
) -> Result<()> {
    let artifacts = PathBuf::from(std::env::var_os("CI_RUN_ARTIFACTS").unwrap_or_default());
    let folder = artifacts.join("bench").join(folder_name(test));
    fs::create_dir_all(&folder).or_machine(|| format!("create {}", folder.display()))?;
    let config = folder.join("config.yml");
    write_config(benchmark, &settings.project_root, &config)?;
    let ports = std::env::var("CI_RUN_PORTS").unwrap_or_default();
    let first: u16 = ports
        .split('-')
        .next()
        .unwrap_or_default()
        .parse()
        .or_machine(|| "read CI_RUN_PORTS")?;
    let own = binary::for_descendants();
    let is_clear = |&port: &u16| {
        !Endpoint {
            port,
            sandbox: None,
        }
        .has_lingering_connections()
    };
    let port = (first..first.saturating_add(PORTS_TO_TRY))
        .find(is_clear)
        .unwrap_or(first);
    let (commands, (send, inbox)) = (
        Commands {
            settings,
            benchmark,
            port,
            config: &config,
            own: &own,
        },
        mpsc::channel(),
    );
    let recorder = settings.commands.profiler.clone().map(|profiler| {
        let endpoint = Endpoint {
            port,
            sandbox: None,
        };
        Recorder {
            server: SERVER.into(),
            profiler,
            endpoint,
            artifacts: artifacts.clone(),
        }
    });
    let samples = Trial {
        test,
        commands,
        recorder,
        start,
        folder: &folder,
        server_died,
        send,
        inbox,
    }
    .serve_and_measure(recording)?;
    replace_file(&artifacts.join("metrics.json"), |file| {
        file.write_all(samples.metrics().to_text().as_bytes())
    })
}

fn write_config(benchmark: &Benchmark, root: &Path, config: &Path) -> Result<()> {
    let text = match benchmark.server.keys.get("extra_llm_api_config_path") {
        Some(base) => {
            benchmark.server_config(Some(&Source::new(base, &read_text(&root.join(base))?)))?
        }
        None => benchmark.server_config(None)?,
    };
    replace_file(config, |file| file.write_all(text.as_bytes()))
}

impl Trial<'_> {
    fn serve_and_measure(self, recording: &mut Option<Recording>) -> Result<Samples> {
        let Commands {
            settings,
            benchmark,
            port,
            ..
        } = self.commands;
        let argv = [self.start.wrapper.clone(), self.commands.server()?].concat();
        // A server can take an hour to start, so a wrong placeholder of the client is found first.
        self.commands.client(0)?;
        self.commands.refuse_other_load()?;
        let (path, send) = (self.folder.join("server.log"), self.send.clone());
        eprintln!("server: {}\nits log: {}", argv.join(" "), path.display());
        let mut log = open_at_end(&path)?;
        let (mut spec, ready) = (
            self.spec(argv, &benchmark.server),
            Ready::Http(settings.commands.ready.clone()),
        );
        self.recorder
            .iter()
            .for_each(|recorder| recorder.prepare(&mut spec));
        let server = Server::start(spec, port, ready, &path, move |event| {
            drop(send.send(Event::Server(event)))
        })?;
        let measured = self.measure(recording);
        drop(server);
        // Waits until each tree has dropped its sender, so that none is taken for a leak.
        drop(self.send);
        self.inbox.iter().for_each(drop);
        if measured.is_err() {
            let said = rest_of(&mut log);
            let lines: Vec<_> = said.lines().collect();
            eprintln!(
                "the server's last output:\n{}",
                lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n")
            );
        }
        measured
    }

    fn measure(&self, recording: &mut Option<Recording>) -> Result<Samples> {
        let Commands {
            settings,
            benchmark,
            ..
        } = self.commands;
        let (warmup, runs) = (
            settings.commands.warmup,
            if self.recorder.is_some() {
                1
            } else {
                settings.commands.runs
            },
        );
        self.next_event(&format!("before {} answered", settings.commands.ready))?;
        let streaming =
            settings.commands.client.is_none() || benchmark.client.keys["streaming"] != "false";
        let mut samples = Samples::new(
            streaming,
            benchmark.server.keys.contains_key("speculative_config"),
        );
        for index in 0..warmup + runs {
            let name = match index.checked_sub(warmup) {
                Some(counted) => format!("run {} of {runs}", counted + 1),
                None => format!("warm-up {} of {warmup}", index + 1),
            };
            let run = || self.run_client(index, &name);
            let (exit, output) = match self.recorder.as_ref().filter(|_| index == warmup) {
                Some(recorder) => recorder.around(self.test, run, recording)?,
                None => run()?,
            };
            let sound =
                check_requests(&output, self.commands.prompts()).and_then(|()| match exit {
                    Exit::Code(0) if index < warmup => Ok(()),
                    Exit::Code(0) => samples.add(&output),
                    _ => Err(exit.to_string()),
                });
            sound.map_err(|fault| Error::Failed(format!("the client {fault} ({name})")))?;
        }
        Ok(samples)
    }

    fn run_client(&self, seed: u32, name: &str) -> Result<(Exit, String)> {
        let argv = [self.commands.client(seed)?, self.start.args.clone()].concat();
        eprintln!("{name}: {}", argv.join(" "));
        let (path, send) = (self.folder.join("client.log"), self.send.clone());
        let mut spec = self.spec(argv, &self.commands.benchmark.client);
        let client_log = Log::attach(&mut spec, &path, |_| {})?;
        let mut log = open_at_end(&path)?;
        let _client = Tree::spawn(spec, move |ended| {
            drop(send.send(Event::ClientGone(ended.exit)))
        })?;
        let exit = self.next_event(&format!("during {name}"));
        client_log.finish();
        let output = rest_of(&mut log);
        eprint!("{output}");
        Ok((exit?.unwrap_or(Exit::Killed), output))
    }

    /// Waits for the server to be ready, or for a client's end. The server's end is an error.
    fn next_event(&self, when: &str) -> Result<Option<Exit>> {
        let exit = match self.inbox.recv().or_machine(|| "watch the server")? {
            Event::Server(ServerEvent::Ready) => return Ok(None),
            Event::ClientGone(exit) => return Ok(Some(exit)),
            Event::Server(ServerEvent::LeaderEnded(exit)) => exit,
            Event::Server(ServerEvent::Gone(ended)) => ended.exit,
        };
        self.server_died.set(true);
        Err(Error::Failed(format!("the server {exit} ({when})")))
    }

    fn spec(&self, argv: Vec<String>, side: &Side) -> Spec {
        let root = &self.commands.settings.project_root;
        let mut spec = Spec::new(argv, root);
        spec.env = side
            .env
            .iter()
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        spec.env.push(("PWD".into(), root.into()));
        spec
    }
}

/// Every run, and every attempt at a test, appends to the same logs.
fn open_at_end(path: &Path) -> Result<File> {
    let opened = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path);
    opened
        .and_then(|mut file| file.seek(SeekFrom::End(0)).map(|_| file))
        .or_machine(|| format!("open {}", path.display()))
}

fn rest_of(log: &mut File) -> String {
    let mut bytes = Vec::new();
    log.read_to_end(&mut bytes).ok();
    String::from_utf8_lossy(&bytes).into_owned()
}
