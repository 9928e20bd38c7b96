//! The hidden modes in which this binary serves as a helper process of another ci-run.

use std::process::ExitCode;

use super::gpu;
use super::process::{keeper, sandbox};

/// Runs the helper that the first argument names, if it names one. Call it before anything starts a thread.
pub fn internal_main() -> Option<ExitCode> {
    let mut args = std::env::args_os()
        .skip(1)
        .map(|arg| arg.to_string_lossy().into_owned());
    let helper = match args.next()?.as_str() {
        keeper::MODE => keeper::main,
        sandbox::MODE => sandbox::main,
        gpu::CUDA_MODE => gpu::cuda_main,
        gpu::self_test::HOLDER_MODE => gpu::self_test::holder_main,
        _ => return None,
    };
    Some(match helper(&args.collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            eprintln!("{cause}");
            ExitCode::FAILURE
        }
    })
}
