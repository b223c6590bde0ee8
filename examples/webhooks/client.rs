//! Posts a webhook, and turns the answer into a verdict for the pool.

use std::net::SocketAddr;
use std::time::Duration;

use requeue::Failure;
use ureq::Agent;
use ureq::http::{HeaderMap, StatusCode, header};

use crate::webhook::Webhook;

const TIMEOUT: Duration = Duration::from_secs(30);
/// The wait after a 429 that names no number of seconds.
const DEFAULT_WAIT: Duration = Duration::from_secs(5);

/// One worker's client, which keeps its connection open between deliveries.
pub struct Client {
    agent: Agent,
    server: SocketAddr,
}

impl Client {
    pub fn new(server: SocketAddr, worker: usize) -> Self {
        let config = Agent::config_builder()
            .user_agent(format!("worker-{worker}"))
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None);
        let agent = config.build().into();
        Self { agent, server }
    }

    pub fn post(&self, webhook: &Webhook) -> Result<(), Failure> {
        let url = format!("http://{}/{}", self.server, webhook.endpoint);
        let mut response = self.agent.post(url).send_json(webhook)?;
        // Only a connection that was read to its end is used again. The status decides either way.
        let _ = response.body_mut().read_to_vec();

        let status = response.status();
        let answer = format!("the server answered {status}");
        match status {
            _ if status.is_success() => Ok(()),
            StatusCode::TOO_MANY_REQUESTS => {
                let wait = retry_after(response.headers()).unwrap_or(DEFAULT_WAIT);
                Err(Failure::postpone(answer, wait))
            }
            StatusCode::REQUEST_TIMEOUT => Err(answer.into()),
            _ if status.is_server_error() => Err(answer.into()),
            _ => Err(Failure::permanent(answer)),
        }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(header::RETRY_AFTER)?.to_str().ok()?;
    seconds.parse().ok().map(Duration::from_secs)
}
