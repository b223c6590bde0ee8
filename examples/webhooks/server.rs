//! The flaky receiver. Each of its endpoints misbehaves in one way.
//!
//! `RUST_LOG=server=debug` shows its record: when each request began, and when it was answered.

use std::collections::HashMap;
use std::io::{self, BufReader};
use std::net::SocketAddr;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use parking_lot::Mutex;
use serde_json::json;
use service_support::http::{self, Body, Request, Response, header};
use service_support::process::print_line;

use crate::args::Args;
use crate::webhook::Webhook;

/// Serves on a free loopback port for as long as the program runs.
pub fn start(args: &Args) -> anyhow::Result<SocketAddr> {
    let server = Server {
        retry_after: args.retry_after,
        hang: args.hang.clone(),
        started: Instant::now(),
        history: Mutex::default(),
    };
    http::serve(0, move |request| server.answer(request)).context("cannot start the server")
}

struct Server {
    retry_after: u64,
    hang: Option<String>,
    started: Instant,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    /// How often each webhook has arrived, by id.
    attempts: HashMap<u64, u64>,
    /// When each tenant was last answered 429.
    last_429: HashMap<String, Instant>,
}

impl Server {
    fn answer(&self, request: &mut Request<Body>) -> Response<Body> {
        let Ok(webhook) = serde_json::from_reader::<_, Webhook>(BufReader::new(request.body_mut()))
        else {
            return self.response(400);
        };
        self.record(&webhook, None, Instant::now());
        while self.hang.as_ref() == Some(&webhook.tenant) {
            thread::park();
        }

        let mut history = self.history.lock();
        let now = Instant::now();
        let last_429 = history.last_429.get(&webhook.tenant);
        let too_soon = last_429.is_some_and(|&at| (now - at).as_secs() < self.retry_after);
        let attempt = history.attempts.entry(webhook.id).or_default();
        *attempt += 1;
        let status = match (request.uri().path(), *attempt) {
            ("/busy", 1) => 429,
            // It refuses every fifth webhook once, and all that comes before that wait is over.
            ("/limited", attempt) if too_soon || (attempt == 1 && webhook.id % 5 == 0) => 429,
            ("/full", 1) => 413,
            ("/maintenance", 1) => 503,
            ("/flaky", 1..=2) | ("/broken", _) => 500,
            ("/healthy" | "/busy" | "/limited" | "/full" | "/maintenance" | "/flaky", _) => 200,
            _ => 404,
        };
        if status == 429 {
            history.last_429.insert(webhook.tenant.clone(), now);
        }
        self.record(&webhook, Some(status), now);
        print_request(request, &webhook, status);
        self.response(status)
    }

    /// A request that has only begun has no status.
    fn record(&self, webhook: &Webhook, status: Option<u16>, at: Instant) {
        let (Webhook { id, tenant, .. }, at) = (webhook, (at - self.started).as_secs_f64());
        let line = json!({"at": at, "tenant": tenant, "id": id, "status": status});
        log::debug!(target: "server", "{line}");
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
