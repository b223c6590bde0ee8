//! Serves the queue's metrics on loopback.

use std::net::Ipv4Addr;
use std::thread;

use anyhow::anyhow;
use prometheus_client::encoding::prometheus_text::{CONTENT_TYPE, encode};
use prometheus_client::registry::Registry;
use requeue::prometheus::Collector;
use requeue::{BoxError, ObjectKey, Queue, StopToken};
use tiny_http::{Header, Request, Response, Server};

pub struct Metrics {
    server: Server,
    registry: Registry,
}

impl Metrics {
    pub fn bind(port: u16, queue: &Queue<ObjectKey>) -> anyhow::Result<Self> {
        let collector = Collector::new();
        let mut registry = Registry::default();
        registry.register_collector(Box::new(collector.clone()));
        collector.watch(queue);

        let server = Server::http((Ipv4Addr::LOCALHOST, port))
            .map_err(|error| anyhow!("cannot serve metrics on port {port}: {error}"))?;
        Ok(Self { server, registry })
    }

    pub fn url(&self) -> String {
        format!("http://{}/metrics", self.server.server_addr())
    }

    /// Answers scrapes until the pool stops.
    pub fn serve(&self, stopping: &StopToken) -> Result<(), BoxError> {
        thread::scope(|scope| {
            scope.spawn(|| {
                for request in self.server.incoming_requests() {
                    if let Err(error) = self.answer(request) {
                        log::warn!("cannot answer a scrape: {error}");
                    }
                }
            });
            stopping.wait();
            self.server.unblock();
        });
        Ok(())
    }

    fn answer(&self, request: Request) -> Result<(), BoxError> {
        if request.url().split('?').next() != Some("/metrics") {
            return Ok(request.respond(Response::empty(404))?);
        }
        let mut text = String::new();
        encode(&mut text, &self.registry)?;
        let header = Header::from_bytes("Content-Type", CONTENT_TYPE).expect("it is ASCII");
        Ok(request.respond(Response::from_string(text).with_header(header))?)
    }
}
