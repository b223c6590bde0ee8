//! The part of the Kubernetes API that lists and watches ConfigMaps.
//!
//! See <https://kubernetes.io/docs/reference/using-api/api-concepts/>.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::time::Duration;

use serde::Deserialize;
use service_support::http::retry_after;
use ureq::Agent;

use crate::args::Args;

const PAGE_SIZE: &str = "200";
/// The time that the server has to accept a connection, and then to begin its answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// The time for the body of a list. The API server's own limit is 60 s.
const LIST_TIMEOUT: Duration = Duration::from_secs(90);
/// The longest `Retry-After` that is honoured. No file is updated during the wait.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConfigMap {
    pub metadata: Metadata,
    #[serde(default)]
    pub data: BTreeMap<String, String>,
    /// The values are in base64.
    #[serde(default)]
    pub binary_data: BTreeMap<String, String>,
}

impl ConfigMap {
    /// Its `namespace/name`, which is also its folder in DIR.
    pub fn path(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }
}

/// Of an object, a list or a bookmark. All three have a version.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub resource_version: String,
    #[serde(default)]
    namespace: String,
    #[serde(default)]
    name: String,
    #[serde(default, rename = "continue")]
    next_page: String,
}

#[derive(Deserialize)]
pub struct List {
    pub metadata: Metadata,
    pub items: Vec<ConfigMap>,
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
pub enum Event {
    Added(ConfigMap),
    Modified(ConfigMap),
    Deleted(ConfigMap),
    Bookmark { metadata: Metadata },
    Error(Status),
}

/// The server's account of a failure, in a response or in an `ERROR` event.
#[derive(Debug, Deserialize, thiserror::Error)]
#[error("the server answered {code} {message:?}")]
pub struct Status {
    code: u16,
    #[serde(default)]
    message: String,
    #[serde(default)]
    details: Details,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    retry_after_seconds: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Status),
    #[error("the request failed: {0}")]
    Request(#[from] ureq::Error),
    #[error("the response broke off or made no sense: {0}")]
    Response(#[from] serde_json::Error),
}

impl Error {
    /// Whether the version that was asked for is too old, which is a normal event.
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::Refused(Status { code: 410, .. }))
    }

    /// Whether the server only asks for a pause, after which the same request may be sent again.
    pub fn is_throttled(&self) -> bool {
        matches!(self, Self::Refused(Status { code: 429, .. }))
    }

    /// How long the server wants to be left alone. Zero if it did not say.
    pub fn retry_after(&self) -> Duration {
        let Self::Refused(status) = self else {
            return Duration::ZERO;
        };
        Duration::from_secs(status.details.retry_after_seconds).min(LONGEST_WAIT)
    }
}

pub struct Api {
    agent: Agent,
    url: String,
    /// The server is asked to end each watch after this long.
    watch_time: Duration,
}

impl Api {
    pub fn new(args: &Args) -> Self {
        let config = Agent::config_builder()
            .timeout_connect(Some(ANSWER_TIMEOUT))
            .timeout_recv_response(Some(ANSWER_TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None);
        Self {
            agent: config.build().into(),
            url: format!("{}/api/v1/configmaps", args.server),
            watch_time: Duration::from_secs(args.watch_time),
        }
    }

    /// Every ConfigMap, as of one version. After a 429 it calls `wait`, and asks for that page again.
    pub fn list(&self, mut wait: impl FnMut(&Error)) -> Result<List, Error> {
        let mut page = |query: &[(&str, &str)]| loop {
            match self.page(query) {
                Err(error) if error.is_throttled() => wait(&error),
                page => return page,
            }
        };
        let mut list = page(&[("limit", PAGE_SIZE)])?;
        while !list.metadata.next_page.is_empty() {
            match page(&[("limit", PAGE_SIZE), ("continue", &list.metadata.next_page)]) {
                Ok(page) => {
                    list.items.extend(page.items);
                    list.metadata = page.metadata;
                }
                // The token expired. So might the next one, but a list in one piece needs none.
                Err(error) if error.is_gone() => return page(&[]),
                Err(error) => return Err(error),
            }
        }
        Ok(list)
    }

    /// The events after `version`, as they happen.
    pub fn watch(
        &self,
        version: &str,
    ) -> Result<impl Iterator<Item = serde_json::Result<Event>> + use<>, Error> {
        let query = [
            ("watch", "true"),
            ("resourceVersion", version),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &self.watch_time.as_secs().to_string()),
        ];
        // A quiet cluster and a frozen proxy both send nothing. Only the first ends the watch.
        let body = self.get(&query, self.watch_time * 3 / 2)?;
        Ok(serde_json::Deserializer::from_reader(body).into_iter())
    }

    fn page(&self, query: &[(&str, &str)]) -> Result<List, Error> {
        Ok(serde_json::from_reader(self.get(query, LIST_TIMEOUT)?)?)
    }

    fn get(&self, query: &[(&str, &str)], timeout: Duration) -> Result<impl Read + use<>, Error> {
        let request = self.agent.get(&self.url).query_pairs(query.iter().copied());
        let request = request.config().timeout_recv_body(Some(timeout)).build();
        let (head, mut body) = request.call()?.into_parts();
        if head.status.is_success() {
            return Ok(BufReader::new(body.into_reader()));
        }
        // The API server explains itself in JSON, and the proxy in plain text. If the explanation
        // breaks off, the status and the headers still count.
        let text = body.read_to_string().unwrap_or_default();
        let mut status = serde_json::from_str(&text).unwrap_or_else(|_| Status {
            code: head.status.as_u16(),
            message: text.trim().chars().take(200).collect(),
            details: Details::default(),
        });
        // A gateway's JSON can have a `code` of its own.
        status.code = head.status.as_u16();
        if let Some(wait) = retry_after(&head.headers, LONGEST_WAIT) {
            // Rounded up, since the time until a date is not whole seconds.
            status.details.retry_after_seconds = wait.as_secs_f64().ceil() as u64;
        }
        Err(status.into())
    }
}
