//! Serves metrics on loopback.

use anyhow::Context;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::prometheus_text::{CONTENT_TYPE, encode};
use prometheus_client::registry::Registry;
use service_support::http::{self, Body, Response, header};

/// Serves for as long as the program runs, so a drain can be watched too. Returns the URL.
pub fn serve(port: u16, collector: impl Collector) -> anyhow::Result<String> {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(collector));
    let address = http::serve(port, move |request| {
        let (response, mut text) = (Response::builder(), String::new());
        let response = match request.uri().path() {
            "/metrics" => match encode(&mut text, &registry) {
                Ok(()) => response.header(header::CONTENT_TYPE, CONTENT_TYPE),
                Err(_) => response.status(500),
            },
            _ => response.status(404),
        };
        response.body(Body::from(text)).expect("the status and the header are valid")
    });
    let address = address.with_context(|| format!("cannot serve metrics on port {port}"))?;
    Ok(format!("http://{address}/metrics"))
}
