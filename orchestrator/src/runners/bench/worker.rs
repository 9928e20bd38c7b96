//! The worker for bench suites, which finds the benchmarks in YAML files and runs one of them.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::Path;
use std::time::Instant;

use super::benchmark::Benchmark;
use super::config_file;
use super::trial::{self, TrialError};
use crate::error::{Error, Result};
use crate::host::files::read_text;
use crate::host::secrets;
use crate::host::walk::walk;
use crate::project::syntax::source::Source;
use crate::runners::builtin_worker::{self, CollectError, Control, RunOrder, Worker};
use crate::runners::ending::Ending;
use crate::runners::profiler::Recording;
use crate::runners::protocol::{Collected, Done, Reply, Start};

/// Finds and runs the benchmarks of one suite.
pub struct BenchWorker {
    start: Start,
    /// The key is the test's name.
    benchmarks: HashMap<String, Benchmark>,
}

impl Worker for BenchWorker {
    fn collect(start: Start, control: &mut Control) -> Result<(Self, Collected), CollectError> {
        secrets::set_masked_texts(&start.secrets);
        let mut tests = Vec::new();
        let mut benchmarks = HashMap::new();
        for file in find_files(&start.paths) {
            match read_benchmarks(&file) {
                Ok(benchmarks_in_file) => {
                    for benchmark in benchmarks_in_file {
                        let test = format!("{file}::{}", benchmark.name);
                        tests.push(test.clone());
                        benchmarks.insert(test, benchmark);
                    }
                }
                Err(error) => control.send(&Reply::NotCollected {
                    node: file,
                    skipped: false,
                    reason: print_and_summarise(&error),
                })?,
            }
        }
        let collected = Collected {
            tests,
            filter_matches: builtin_worker::reject_filters(
                &start.filters,
                "-k, -m and -E are for other suites; name a folder, a file or a test",
            ),
            ..Collected::default()
        };
        Ok((Self { start, benchmarks }, collected))
    }

    fn run(&mut self, order: &RunOrder, control: &mut Control) -> io::Result<Done> {
        let began = Instant::now();
        let mut recording = None;
        let result = self.run_benchmark(&order.test, &mut recording);
        if let Some(recording) = recording {
            control.send(&Reply::Profiled(recording))?;
        }

        let mut done = Done::new(Ending::Passed, None, 0.0);
        if let Err(failure) = result {
            done.ending = Ending::Failed;
            done.reason = Some(print_and_summarise(&failure.error));
            done.server_died = failure.server_died;
        }
        done.duration_s = began.elapsed().as_secs_f64();
        // Each benchmark gets a new worker, because between two workers the run waits until the
        // server's GPU memory has been freed.
        done.needs_new_worker = true;
        Ok(done)
    }
}

impl BenchWorker {
    fn run_benchmark(
        &self,
        test: &str,
        recording: &mut Option<Recording>,
    ) -> Result<(), TrialError> {
        if let Some(benchmark) = self.benchmarks.get(test)
            && let Some(settings) = &self.start.bench
        {
            return trial::run(test, benchmark, settings, &self.start, recording);
        }
        Err(Error::Failed("its file no longer holds this benchmark".into()).into())
    }
}

/// The benchmark files at `paths`, sorted.
///
/// A YAML file that `paths` names must hold benchmarks. In a folder, other YAML files are skipped.
fn find_files(paths: &[String]) -> Vec<String> {
    let root = Path::new(".");
    let mut files = BTreeSet::new();
    let mut files_in_folders = BTreeSet::new();
    if paths.is_empty() {
        walk(root, ".", &mut files_in_folders);
    }
    for path in paths {
        if Path::new(path).is_dir() {
            walk(root, path.trim_end_matches('/'), &mut files_in_folders);
        } else if is_yaml(path) {
            files.insert(path.clone());
        }
    }
    for file in files_in_folders {
        if is_yaml(&file) && may_hold_benchmarks(&file) {
            files.insert(file);
        }
    }
    files.into_iter().collect()
}

fn is_yaml(file: &str) -> bool {
    file.ends_with(".yaml") || file.ends_with(".yml")
}

fn may_hold_benchmarks(file: &str) -> bool {
    match read_text(Path::new(file)) {
        Ok(text) => config_file::looks_like_benchmarks(&text),
        // An unreadable file is kept, so that the error is reported when the file is collected.
        Err(_) => true,
    }
}

fn read_benchmarks(file: &str) -> Result<Vec<Benchmark>> {
    let text = read_text(Path::new(file))?;
    Ok(config_file::parse(&Source::new(file, &text))?)
}

/// Prints the whole error, and returns its first line to serve as the reason in a reply.
fn print_and_summarise(error: &Error) -> String {
    eprint!("{error}");
    let message = error.message();
    message.lines().next().unwrap_or_default().to_owned()
}
