//! The hidden modes in which this binary serves as a helper process of another ci-run.

use super::nodes::{janitor, on_node};
use std::process::ExitCode;

use super::gpu;
use super::process::{keeper, sandbox};

/// Runs the helper that the first argument names, and returns its exit code. Returns `None` if the
/// argument names no helper.
///
/// Call this before anything starts a thread: helpers fork, enter user namespaces and block
/// signals, which all need a process with a single thread.
pub fn internal_main() -> Option<ExitCode> {
    let mut args = std::env::args_os()
        .skip(1)
        .map(|arg| arg.to_string_lossy().into_owned());
    let helper_main = match args.next()?.as_str() {
        keeper::MODE => keeper::main,
        sandbox::MODE => sandbox::main,
        gpu::CUDA_MODE => gpu::cuda_main,
        gpu::self_test::HOLDER_MODE => gpu::self_test::holder_main,
        on_node::MODE => on_node::main,
        janitor::MODE => janitor::main,
        _ => return None,
    };
    let helper_args: Vec<String> = args.collect();
    if let Err(cause) = helper_main(&helper_args) {
        eprintln!("{cause}");
        return Some(ExitCode::FAILURE);
    }
    Some(ExitCode::SUCCESS)
}
