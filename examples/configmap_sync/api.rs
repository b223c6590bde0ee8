//! The part of the Kubernetes API that lists and watches ConfigMaps.
//!
//! See <https://kubernetes.io/docs/reference/using-api/api-concepts/>.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::time::Duration;

use serde::Deserialize;
use ureq::Agent;
use ureq::http::Uri;

const PAGE_SIZE: &str = "200";
/// The server is asked to end each watch after this long.
const WATCH_TIME: Duration = Duration::from_secs(300);
/// A server that is silent for this much longer than it should be is taken for lost.
const PATIENCE: Duration = Duration::from_secs(30);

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

/// Of an object, a list or a bookmark. All three have a version.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    pub resource_version: String,
    #[serde(default)]
    pub namespace: String,
    #[serde(default)]
    pub name: String,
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
    /// Whether the server lacks the version that was asked for, so that asking again is no use.
    /// It is too old (410 Gone), or ahead of a server that was restored from a backup (504).
    pub fn is_version_lost(&self) -> bool {
        match self {
            Self::Refused(Status { code: 410, .. }) => true,
            Self::Refused(Status { code: 504, message }) => {
                message.contains("Too large resource version")
            }
            _ => false,
        }
    }
}

#[derive(Clone)]
pub struct Api {
    agent: Agent,
    url: String,
}

impl Api {
    pub fn new(server: &str) -> Result<Self, &'static str> {
        let is_plain_http = |uri: Uri| uri.scheme_str() == Some("http") && uri.query().is_none();
        if !server.parse().is_ok_and(is_plain_http) {
            return Err("expected the http:// address of `kubectl proxy`");
        }
        let config = Agent::config_builder()
            .timeout_connect(Some(PATIENCE))
            .timeout_recv_response(Some(PATIENCE))
            .timeout_recv_body(Some(WATCH_TIME + PATIENCE))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None);
        Ok(Self {
            agent: config.build().into(),
            url: format!("{}/api/v1/configmaps", server.trim_end_matches('/')),
        })
    }

    /// Every ConfigMap, as of one version.
    pub fn list(&self) -> Result<List, Error> {
        let mut list = self.page(&[("limit", PAGE_SIZE)])?;
        while !list.metadata.next_page.is_empty() {
            match self.page(&[("limit", PAGE_SIZE), ("continue", &list.metadata.next_page)]) {
                Ok(page) => {
                    list.items.extend(page.items);
                    list.metadata = page.metadata;
                }
                // The token expired. So might the next one, but a list in one piece needs none.
                Err(error) if error.is_version_lost() => return self.page(&[]),
                Err(error) => return Err(error),
            }
        }
        Ok(list)
    }

    /// Fails if the server has not reached `version`, where a watch would wait in silence.
    pub fn confirm(&self, version: &str) -> Result<(), Error> {
        let query = [
            ("limit", "1"),
            ("resourceVersion", version),
            ("resourceVersionMatch", "NotOlderThan"),
        ];
        self.page(&query).map(drop)
    }

    /// The events after `version`, as they happen.
    pub fn watch(
        &self,
        version: &str,
    ) -> Result<impl Iterator<Item = serde_json::Result<Event>> + use<>, Error> {
        let body = self.get(&[
            ("watch", "true"),
            ("resourceVersion", version),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &WATCH_TIME.as_secs().to_string()),
        ])?;
        Ok(serde_json::Deserializer::from_reader(body).into_iter())
    }

    fn page(&self, query: &[(&str, &str)]) -> Result<List, Error> {
        Ok(serde_json::from_reader(self.get(query)?)?)
    }

    fn get(&self, query: &[(&str, &str)]) -> Result<impl Read + use<>, Error> {
        let request = self.agent.get(&self.url).query_pairs(query.iter().copied());
        let (head, mut body) = request.call()?.into_parts();
        if head.status.is_success() {
            return Ok(BufReader::new(body.into_reader()));
        }
        // The API server explains itself in JSON, and the proxy in plain text.
        let text = body.read_to_string()?;
        let status = serde_json::from_str(&text).unwrap_or_else(|_| Status {
            code: head.status.as_u16(),
            message: text.trim().chars().take(200).collect(),
        });
        Err(status.into())
    }
}
