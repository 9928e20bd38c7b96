//! The HTTP server. It listens at once, and answers 503 until the replicas are loaded and warm.

mod completions;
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

pub(crate) fn serve(address: SocketAddr, config: Config, dp: usize, warmup: usize) -> Result<()> {
    let server = listen(address).map_err(|error| format!("cannot listen on {address}: {error}"))?;
    eprintln!("engine: listening on http://{}", server.server_addr());
    let ready = Arc::new(OnceLock::new());
    let loader = Arc::clone(&ready);
    thread::spawn(move || {
        let pool = load(config, dp, warmup).unwrap_or_else(|error| die(error));
        let devices = routes::describe(&pool).unwrap_or_else(|error| die(error))["device"].take();
        loader.get_or_init(|| pool);
        eprintln!(
            "engine: ready on {} with tp {} and dp {dp}",
            devices.as_str().unwrap_or_default(),
            config.tp
        );
    });
    loop {
        let (request, ready) = (server.recv()?, Arc::clone(&ready));
        thread::spawn(move || routes::respond(request, ready.get()));
    }
}

fn listen(address: SocketAddr) -> Result<tiny_http::Server> {
    // Tokens must not wait for each other. Connections inherit this option, which std offers on streams only.
    let socket = TcpStream::from(OwnedFd::from(TcpListener::bind(address)?));
    socket.set_nodelay(true)?;
    tiny_http::Server::from_listener(TcpListener::from(OwnedFd::from(socket)), None)
}

fn load(config: Config, dp: usize, warmup: usize) -> Result<Pool> {
    let pool = Pool::start(config, dp)?;
    let request = Generate {
        text: vec!["warm up".into(); dp],
        sampling_params: SamplingParams::default(),
    };
    let request = Command::Generate(request);
    for _ in 0..warmup {
        pool.call(&request)?;
    }
    Ok(pool)
}
