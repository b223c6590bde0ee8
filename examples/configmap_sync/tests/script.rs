//! An API server whose every answer the test gives, one request at a time.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;

use serde_json::{Value, json};

use crate::controller::{self, wait_for_tree};
use crate::process::{Process, WATCHDOG, eventually};

pub struct Script {
    listener: TcpListener,
    pub url: String,
}

impl Script {
    pub fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        Self { listener, url }
    }

    /// Starts the controller, answers its list at version 1, and returns its watch.
    pub fn start(&self, dir: &Path, configmaps: &[Value]) -> (Process, Response) {
        let controller = controller::start(&self.url, dir);
        self.request().list("1", "", configmaps);
        (controller, self.watch_from("1"))
    }

    #[track_caller]
    pub fn request(&self) -> Request {
        let (stream, _) = eventually("a request", || self.listener.accept().ok());
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(Some(WATCHDOG)).unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let target = head[0].split(' ').nth(1).unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        assert_eq!(path, "/api/v1/configmaps");
        let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
        let query = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        Request { stream, query }
    }

    /// Expects a watch that begins at `version`.
    #[track_caller]
    pub fn watch_request(&self, version: &str) -> Request {
        let request = self.request();
        assert_eq!(request.get("watch"), Some("true"));
        assert_eq!(request.get("resourceVersion"), Some(version));
        assert_eq!(request.get("allowWatchBookmarks"), Some("true"));
        request
    }

    #[track_caller]
    pub fn watch_from(&self, version: &str) -> Response {
        self.watch_request(version).respond(200)
    }
}

pub struct Request {
    stream: TcpStream,
    query: HashMap<String, String>,
}

impl Request {
    pub fn get(&self, parameter: &str) -> Option<&str> {
        self.query.get(parameter).map(String::as_str)
    }

    pub fn respond(self, code: u16) -> Response {
        self.respond_with(code, "")
    }

    /// Each of the `headers` ends with CRLF.
    pub fn respond_with(mut self, code: u16, headers: &str) -> Response {
        let headers = format!("{headers}Connection: close\r\nTransfer-Encoding: chunked");
        write!(self.stream, "HTTP/1.1 {code} -\r\n{headers}\r\n\r\n").unwrap();
        Response(self.stream)
    }

    pub fn answer(self, code: u16, body: &Value) {
        let mut response = self.respond(code);
        response.send(&body.to_string());
        response.end();
    }

    #[track_caller]
    pub fn list(self, version: &str, next_page: &str, items: &[Value]) {
        assert_eq!(self.get("watch"), None);
        let metadata = json!({"resourceVersion": version, "continue": next_page});
        self.answer(200, &json!({"metadata": metadata, "items": items}));
    }
}

/// Dropping it cuts the connection in the middle of the body.
pub struct Response(TcpStream);

impl Response {
    pub fn send(&mut self, text: &str) {
        let chunk = format!("{:x}\r\n{text}\r\n", text.len());
        self.0.write_all(chunk.as_bytes()).unwrap();
    }

    pub fn event(&mut self, kind: &str, object: &Value) {
        self.send(&format!("{}\n", json!({"type": kind, "object": object})));
    }

    pub fn end(mut self) {
        self.send("");
    }
}

/// A ConfigMap at version 1. `key` is its namespace and name.
pub fn configmap(key: &str, data: Value) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    let metadata = json!({"namespace": namespace, "name": name, "resourceVersion": "1"});
    json!({"metadata": metadata, "data": data})
}

#[track_caller]
pub fn wait_for_files(dir: &Path, files: &[(&str, &str)]) {
    let entry = |&(path, text): &(&str, &str)| (path.into(), text.into());
    wait_for_tree(dir, || files.iter().map(entry).collect());
}
