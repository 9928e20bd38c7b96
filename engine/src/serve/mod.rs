//! The HTTP server, which listens at once and answers 503 until the replicas are loaded and warmed
//! up.

mod completions;
mod event_stream;
mod pool;
mod routes;

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};
use std::thread;

use crate::api::{Generate, SamplingParams};
use crate::replica::{Command, Config};
use crate::{Result, die};
pub use pool::Pool;

/// Serves `dp` replicas until an error occurs. Each request gets a thread of its own.
pub(crate) fn serve(address: SocketAddr, config: Config, dp: usize, warmup: usize) -> Result<()> {
    let server = listen(address).map_err(|error| format!("cannot listen on {address}: {error}"))?;
    eprintln!("engine: listening on http://{}", server.server_addr());

    let ready_pool = Arc::new(OnceLock::new());
    let slot = Arc::clone(&ready_pool);
    thread::spawn(move || {
        if let Err(error) = load_pool(&slot, config, dp, warmup) {
            die(error);
        }
    });
    loop {
        let request = server.recv()?;
        let ready_pool = Arc::clone(&ready_pool);
        thread::spawn(move || routes::respond(request, ready_pool.get()));
    }
}

fn listen(address: SocketAddr) -> Result<tiny_http::Server> {
    // TCP_NODELAY sends each streamed token at once, and connections inherit it from the listener.
    // The standard library can set it only on a `TcpStream`, so the listening socket is briefly
    // treated as one.
    let listener = TcpListener::bind(address)?;
    let socket = TcpStream::from(OwnedFd::from(listener));
    socket.set_nodelay(true)?;
    let listener = TcpListener::from(OwnedFd::from(socket));
    tiny_http::Server::from_listener(listener, None)
}

/// Starts the replicas and warms them up. Then puts the pool in `slot`, which makes the server
/// ready.
fn load_pool(slot: &OnceLock<Pool>, config: Config, dp: usize, warmup: usize) -> Result<()> {
    let pool = Pool::start(config, dp)?;
    let warmup_command = Command::Generate(Generate {
        text: vec!["warm up".into(); dp],
        sampling_params: SamplingParams::default(),
    });
    for _ in 0..warmup {
        pool.call(&warmup_command)?;
    }
    let info = routes::server_info(&pool)?;
    slot.get_or_init(|| pool);
    let devices = info["device"].as_str().unwrap_or_default();
    eprintln!(
        "engine: ready on {devices} with tp {} and dp {dp}",
        config.tp
    );
    Ok(())
}
