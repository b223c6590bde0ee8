//! The flaky receiver. Each of its endpoints misbehaves in one way.

use std::collections::HashMap;
use std::io::{self, BufReader};
use std::net::SocketAddr;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use parking_lot::Mutex;
use service_support::http::{self, Body, Request, Response, header};
use service_support::process::print_line;

use crate::args::Args;
use crate::webhook::Webhook;

/// Serves on a free loopback port for as long as the program runs.
pub fn start(args: &Args) -> anyhow::Result<SocketAddr> {
    let server = Server { retry_after: args.retry_after, attempts: Mutex::default() };
    http::serve(0, move |request| server.answer(request)).context("cannot start the server")
}

struct Server {
    retry_after: u64,
    /// How often each webhook has arrived, by id.
    attempts: Mutex<HashMap<u64, u64>>,
}

impl Server {
    fn answer(&self, request: &mut Request<Body>) -> Response<Body> {
        let Ok(webhook) = serde_json::from_reader::<_, Webhook>(BufReader::new(request.body_mut()))
        else {
            return self.response(400);
        };
        let mut attempts = self.attempts.lock();
        let attempt = attempts.entry(webhook.id).or_default();
        *attempt += 1;
        let status = match (request.uri().path(), *attempt) {
            ("/busy", 1) => 429,
            ("/full", 1) => 413,
            ("/maintenance", 1) => 503,
            ("/flaky", 1..=2) | ("/broken", _) => 500,
            ("/healthy" | "/busy" | "/full" | "/maintenance" | "/flaky", _) => 200,
            _ => 404,
        };
        print_request(request, &webhook, status);
        self.response(status)
    }

    fn response(&self, status: u16) -> Response<Body> {
        let response = Response::builder().status(status);
        let response = match status {
            413 | 429 => response.header(header::RETRY_AFTER, self.retry_after),
            503 => {
                // An HTTP date cannot be later than the year 9999.
                let wait = Duration::from_secs(self.retry_after.min(u32::MAX.into()));
                let date = httpdate::fmt_http_date(SystemTime::now() + wait);
                response.header(header::RETRY_AFTER, date)
            }
            _ => response,
        };
        response.body(Body::empty()).expect("the status and the header are valid")
    }
}

fn print_request(request: &Request<Body>, webhook: &Webhook, status: u16) {
    let agent = request.headers().get(header::USER_AGENT);
    let line = format!(
        "{status} {:>4} {:<10} {:<15} {}",
        webhook.id,
        webhook.tenant.escape_debug().to_string(),
        webhook.event.escape_debug().to_string(),
        agent.and_then(|agent| agent.to_str().ok()).unwrap_or("-"),
    );
    print_line(io::stdout(), &line);
}
