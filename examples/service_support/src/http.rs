//! A server on loopback, and the `Retry-After` header.

use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::num::IntErrorKind;
use std::time::{Duration, SystemTime};

use oxhttp::Server;
pub use oxhttp::model::{Body, HeaderMap, Request, Response, header};

/// Serves for as long as the program runs, with a thread for each connection. Port 0 takes a free
/// port.
pub fn serve(
    port: u16,
    answer: impl Fn(&mut Request<Body>) -> Response<Body> + Send + Sync + 'static,
) -> io::Result<SocketAddr> {
    // The server does not tell which port it got, so a listener that is closed again picks one.
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.local_addr()?;
    Server::new(answer).bind(address).spawn()?;
    Ok(address)
}

/// The wait that a response asks for, in seconds or as a date, but no more than `longest`. A date
/// in the past gives zero.
pub fn retry_after(headers: &HeaderMap, longest: Duration) -> Option<Duration> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(error) if *error.kind() == IntErrorKind::PosOverflow => longest,
        Err(_) => {
            let date = httpdate::parse_http_date(text).ok()?;
            date.duration_since(SystemTime::now()).unwrap_or_default()
        }
    };
    Some(wait.min(longest))
}
