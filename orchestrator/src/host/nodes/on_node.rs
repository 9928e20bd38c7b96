//! The program of a step, which runs on the node: it either holds the node or runs one server.

use std::io;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::janitor;
use super::protocol::{Hold, NodeGpu, Order, Report, Serve};
use crate::error::{Error, OrMachineFault, Result};
use crate::host::debug_log::OrLog;
use crate::host::gpu::{Inventory, Simulated};
use crate::host::json_lines;
use crate::host::network::ports::Ports;
use crate::host::network::server::{Server, ServerEvent};
use crate::host::process::tree::TreeSpec;
use crate::host::scratch::{self, Scratch};
use crate::host::signals;

/// The first argument that makes this binary a step.
pub const MODE: &str = "__node";

pub fn main(_args: &[String]) -> io::Result<()> {
    let mut orders = json_lines::receive_all(io::stdin());
    let result = match orders.next() {
        Some(Order::Hold(request)) => hold(&request, orders),
        Some(Order::Serve(request)) => serve(request, orders),
        _ => return Err(io::Error::other("only ci-run starts this")),
    };
    if let Err(error) = result {
        report(&Report::Failed(error.message()));
    }
    Ok(())
}

/// A failed write means that ci-run is gone, and then the orders end too.
fn report(report: &Report) {
    json_lines::send(io::stdout().lock(), report).or_log("report to ci-run");
}

fn hold(request: &Hold, orders: impl Iterator<Item = Order>) -> Result<()> {
    let _janitor = janitor::start(&request.mark).or_machine_fault(|| "start a janitor")?;
    let ports = Ports::lease(request.port_count)?;
    report(&Report::Held {
        first_port: ports.first_port(),
        gpus: working_gpus(request.simulated_gpus.as_deref())?,
    });
    for _ping in orders {
        report(&Report::Pong);
    }
    // The janitor would do this too, but only after the ports are free and the job has ended.
    janitor::clean_up(&request.mark);
    Ok(())
}

fn working_gpus(simulated: Option<&str>) -> Result<Vec<NodeGpu>> {
    let simulated = simulated.map(str::parse::<Simulated>);
    let simulated = simulated.transpose().map_err(Error::input)?;
    let inventory = Inventory::discover(simulated.as_ref())?;
    let mut gpus = Vec::new();
    for device in inventory.devices() {
        if device.fault.is_none() {
            let is_model_known = !inventory.is_from_vendor_mask();
            gpus.push(NodeGpu {
                model: is_model_known.then(|| device.name.clone()),
                label: inventory.label(device),
            });
        }
    }
    Ok(gpus)
}

fn serve(request: Serve, orders: impl Iterator<Item = Order> + Send + 'static) -> Result<()> {
    let temporary =
        Scratch::new(&scratch::temporary_root()).or_machine_fault(|| "make a temporary folder")?;
    let mut spec = TreeSpec::new(request.argv, request.cwd);
    spec.env.push(("TMPDIR".into(), temporary.path().into()));
    spec.env.extend(request.env);
    spec.grace = request.grace;

    let (sender, events) = mpsc::channel();
    let server = Arc::new(Server::start(
        spec,
        request.address,
        request.ready_check,
        Path::new("/dev/stderr"),
        move |event| {
            sender.send(event).ok();
        },
    )?);
    stop_when_asked(&server, orders, request.grace)?;

    for event in events {
        match event {
            ServerEvent::Ready => report(&Report::ServerReady),
            ServerEvent::LeaderEnded(exit) => report(&Report::ServerLeaderEnded(exit)),
            ServerEvent::Gone(end) => {
                report(&Report::ServerGone {
                    exit: end.exit,
                    leaked: end.leaked,
                });
                break;
            }
        }
    }
    Ok(())
}

/// Stops the server at an order, at a signal, and when ci-run is gone.
fn stop_when_asked(
    server: &Arc<Server>,
    orders: impl Iterator<Item = Order> + Send + 'static,
    usual_grace: Duration,
) -> Result<()> {
    let on_signal = server.clone();
    signals::listen(move |_| {
        on_signal.stop(usual_grace);
        true
    })?;
    let server = server.clone();
    std::thread::spawn(move || {
        for order in orders {
            if let Order::StopServer { grace } = order {
                server.stop(grace);
            }
        }
        server.stop(usual_grace);
    });
    Ok(())
}
