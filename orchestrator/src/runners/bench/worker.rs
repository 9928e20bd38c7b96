//! The worker for bench suites: each pair of a server config and a client config is one test.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;
use std::time::Instant;

use super::config_file::Benchmark;
use crate::error::{Error, Result};
use crate::host::files::read_text;
use crate::host::secrets;
use crate::host::walk::walk;
use crate::project::syntax::source::Source;
use crate::runners::ending::Ending;
use crate::runners::native::Control;
use crate::runners::protocol::{Collected, Done, Order, Reply, Start};

struct Worker {
    control: Control,
    start: Start,
    benchmarks: HashMap<String, Benchmark>,
}

pub fn serve() -> io::Result<()> {
    let Some((control, start)) = Control::open()? else {
        return Ok(());
    };
    secrets::adopt(&start.secrets);
    let files = find(&start.paths);
    let mut worker = Worker {
        control,
        start,
        benchmarks: HashMap::new(),
    };
    worker.load(files)?;
    while let Order::Run { test, .. } = worker.control.receive()? {
        worker.run(&test)?;
    }
    Ok(())
}

/// A YAML file that is named must hold benchmarks. In a folder, other YAML files are passed over.
fn find(paths: &[String]) -> Vec<String> {
    let is_yaml = |file: &String| file.ends_with(".yaml") || file.ends_with(".yml");
    let is_meant = |file: &String| {
        read_text(Path::new(file)).map_or(true, |text| super::config_file::is_meant(&text))
    };
    let (mut named, mut found) = (BTreeSet::new(), BTreeSet::new());
    for path in paths
        .iter()
        .map(String::as_str)
        .chain(paths.is_empty().then_some("."))
    {
        match Path::new(path).is_dir() {
            true => walk(Path::new("."), path.trim_end_matches('/'), &mut found),
            false => _ = named.insert(path.to_owned()),
        }
    }
    named.extend(found.into_iter().filter(is_yaml).filter(is_meant));
    named.into_iter().filter(is_yaml).collect()
}

fn read(file: &str) -> Result<Vec<Benchmark>> {
    Ok(super::config_file::parse(&Source::new(
        file,
        &read_text(Path::new(file))?,
    ))?)
}

/// Prints all of it, and returns the first line.
fn reason(error: &Error) -> String {
    eprint!("{error}");
    error
        .message()
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned()
}

impl Worker {
    fn load(&mut self, files: Vec<String>) -> io::Result<()> {
        let mut tests = Vec::new();
        for file in files {
            match read(&file) {
                Ok(benchmarks) => {
                    for benchmark in benchmarks {
                        let id = format!("{file}::{}", benchmark.name);
                        tests.push(id.clone());
                        self.benchmarks.insert(id, benchmark);
                    }
                }
                Err(error) => self.control.send(&Reply::Unusable {
                    node: file,
                    skipped: false,
                    reason: reason(&error),
                })?,
            }
        }
        let refusal = |_| {
            Err("-k, -m and -E are for other suites; name a folder, a file or a test".to_owned())
        };
        let kept = self.start.filters.iter().map(refusal).collect();
        self.control.send(&Reply::Collected(Collected {
            tests,
            kept,
            ..Collected::default()
        }))
    }

    fn run(&mut self, test: &str) -> io::Result<()> {
        let began = Instant::now();
        let mut recording = None;
        let server_died = Cell::new(false);
        let measured = match (self.benchmarks.get(test), &self.start.bench) {
            (Some(benchmark), Some(settings)) => super::trial::run(
                test,
                benchmark,
                settings,
                &self.start,
                &mut recording,
                &server_died,
            ),
            _ => Err(Error::Failed(
                "its file no longer holds this benchmark".into(),
            )),
        };
        recording
            .map(|recording| self.control.send(&Reply::Profiled(recording)))
            .transpose()?;
        let ending = if measured.is_ok() {
            Ending::Passed
        } else {
            Ending::Failed
        };
        let done = Done::new(
            ending,
            measured.err().as_ref().map(reason),
            began.elapsed().as_secs_f64(),
        );
        // Between two workers, the run waits for this server's GPU memory to come back.
        self.control.send(&Reply::Done(Done {
            server_died: server_died.get(),
            spent: true,
            ..done
        }))
    }
}
