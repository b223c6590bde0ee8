//! Serves the queue's metrics on loopback.

use std::net::Ipv4Addr;
use std::thread;

use anyhow::anyhow;
use prometheus_client::encoding::prometheus_text::{CONTENT_TYPE, encode};
use prometheus_client::registry::Registry;
use requeue::prometheus::Collector;
use requeue::{ObjectKey, Queue};
use tiny_http::{Header, Request, Response, Server};

/// Serves for as long as the program runs, so a drain can be watched too. Returns the URL.
pub fn start(port: u16, queue: &Queue<ObjectKey>) -> anyhow::Result<String> {
    let collector = Collector::new();
    let mut registry = Registry::default();
    registry.register_collector(Box::new(collector.clone()));
    collector.watch(queue);

    let server = Server::http((Ipv4Addr::LOCALHOST, port))
        .map_err(|error| anyhow!("cannot serve metrics on port {port}: {error}"))?;
    let url = format!("http://{}/metrics", server.server_addr());
    thread::Builder::new().spawn(move || {
        for request in server.incoming_requests() {
            if let Err(error) = answer(request, &registry) {
                log::warn!("cannot answer a scrape: {error}");
            }
        }
    })?;
    Ok(url)
}

fn answer(request: Request, registry: &Registry) -> anyhow::Result<()> {
    if request.url().split('?').next() != Some("/metrics") {
        return Ok(request.respond(Response::empty(404))?);
    }
    let mut text = String::new();
    encode(&mut text, registry)?;
    let header = Header::from_bytes("Content-Type", CONTENT_TYPE).expect("it is ASCII");
    Ok(request.respond(Response::from_string(text).with_header(header))?)
}
