//! The flaky receiver. Each of its endpoints misbehaves in one way.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::thread;

use anyhow::anyhow;
use tiny_http::{Header, Request, Response, Server};

use crate::webhook::Webhook;

/// `tiny_http` keeps this many threads. A further connection may wait until another one closes.
pub const CONNECTIONS: u8 = 4;

/// Serves on a free loopback port for as long as the program runs.
pub fn start(retry_after: u64) -> anyhow::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let address = listener.local_addr()?;
    let server = Server::from_listener(listener, None).map_err(|error| anyhow!(error))?;
    let mut receiver = Receiver {
        retry_after: Header::from_bytes("Retry-After", retry_after.to_string())
            .expect("digits are a valid header"),
        attempts: HashMap::new(),
    };
    thread::Builder::new().spawn(move || {
        for request in server.incoming_requests() {
            if let Err(error) = receiver.answer(request) {
                log::warn!("the server could not answer: {error}");
            }
        }
    })?;
    Ok(address)
}

struct Receiver {
    retry_after: Header,
    /// How often each webhook has arrived, by id.
    attempts: HashMap<u64, u64>,
}

impl Receiver {
    fn answer(&mut self, mut request: Request) -> io::Result<()> {
        let Ok(webhook) = serde_json::from_reader::<_, Webhook>(request.as_reader()) else {
            return request.respond(Response::empty(400));
        };
        let attempts = self.attempts.entry(webhook.id).or_default();
        *attempts += 1;
        let status = match (request.url(), *attempts) {
            ("/busy", 1) => 429,
            ("/flaky", 1..=2) | ("/broken", _) => 500,
            ("/healthy" | "/busy" | "/flaky", _) => 200,
            _ => 404,
        };
        log_request(&request, &webhook, status);

        let mut response = Response::empty(status);
        if status == 429 {
            response.add_header(self.retry_after.clone());
        }
        request.respond(response)
    }
}

fn log_request(request: &Request, webhook: &Webhook, status: u16) {
    let mut headers = request.headers().iter();
    let agent = headers.find(|header| header.field.equiv("User-Agent"));
    // A reader that has gone, as with `| head`, is no reason to refuse a webhook.
    let _ = writeln!(
        io::stdout(),
        "{status} {:>4} {:<10} {:<15} {}",
        webhook.id,
        webhook.tenant.escape_debug().to_string(),
        webhook.event.escape_debug().to_string(),
        agent.map_or("-", |header| header.value.as_str()),
    );
}
