//! Posts a webhook.

use std::net::SocketAddr;
use std::time::Duration;

use service_support::http::retry_after;
use ureq::Agent;
use ureq::http::StatusCode;

use crate::webhook::{LONGEST_WAIT, Webhook};

const TIMEOUT: Duration = Duration::from_secs(30);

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
        Self { agent: config.build().into(), server }
    }

    /// Returns the answer's status and its `Retry-After`.
    pub fn post(&self, webhook: &Webhook) -> Result<(StatusCode, Option<Duration>), ureq::Error> {
        let url = format!("http://{}/{}", self.server, webhook.endpoint);
        let mut response = self.agent.post(url).send_json(webhook)?;
        // Only a connection that was read to its end is used again. The status decides either way.
        let _ = response.body_mut().read_to_vec();
        Ok((response.status(), retry_after(response.headers(), LONGEST_WAIT)))
    }
}
