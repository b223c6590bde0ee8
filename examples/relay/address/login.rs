//! Tries an address's servers in turn, with and without TLS, in libpq's order.

use std::error::Error as _;
use std::io;

use postgres_native_tls::TlsStream;
use tokio::net::lookup_host;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Connection, Socket};

use super::tls::Mode;
use super::{Address, Server};
use crate::error::{Cause, Error};

type Session = (Client, Connection<Socket, TlsStream<Socket>>);

impl Address {
    /// Goes on to the next server only if one is down, not if it says no. `name` is for errors.
    pub async fn log_in(&self, name: &'static str) -> Result<Session, Error> {
        let outage = |text: &str| Error::of(Cause::Outage, name, text);
        let mut failure = outage("its host has no address");
        for server in self.in_order(self.servers.iter().collect()) {
            let configs = self.look_up(server).await.unwrap_or_else(|error| {
                failure = outage(&format!("cannot look up its host: {error}"));
                Vec::new()
            });
            let mode = if server.is_socket() { Mode::Disable } else { self.mode };
            for config in self.in_order(configs) {
                failure = match timeout(self.time_limit, self.negotiate(name, config, mode)).await {
                    Ok(Err(error)) if error.cause == Cause::Outage => error,
                    Ok(outcome) => return outcome,
                    Err(_) => outage("no answer while logging in"),
                };
            }
        }
        Err(failure)
    }

    fn in_order<T>(&self, mut items: Vec<T>) -> Vec<T> {
        if self.is_shuffled {
            fastrand::shuffle(&mut items);
        }
        items
    }

    /// One for each of the server's addresses.
    async fn look_up(&self, server: &Server) -> io::Result<Vec<Config>> {
        let mut config = self.config.clone();
        config.host(&server.host).port(server.port);
        if let Some(password) = &server.password {
            config.password(password);
        }
        let ips = match server.ip {
            Some(ip) => vec![ip],
            None if server.is_socket() => return Ok(vec![config]),
            None => lookup_host((&*server.host, server.port)).await?.map(|it| it.ip()).collect(),
        };
        Ok(ips.into_iter().map(|ip| config.clone().hostaddr(ip).clone()).collect())
    }

    async fn negotiate(
        &self,
        name: &'static str,
        mut config: Config,
        mode: Mode,
    ) -> Result<Session, Error> {
        let (first, second) = match mode {
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Prefer)),
            Mode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
        };
        let error = match config.ssl_mode(first).connect(self.tls.clone()).await {
            Ok(session) => return Ok(session),
            Err(error) => error,
        };
        // A wrong password is not among these, so it is not sent again in clear.
        let is_wrong_way = error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
            || error.source().is_some_and(|source| source.is::<native_tls::Error>());
        let error = Error::new(name, &error);
        let Some(second) = second.filter(|_| is_wrong_way) else {
            return Err(error);
        };
        config.ssl_mode(second).connect(self.tls.clone()).await.map_err(|last| {
            let mut last = Error::new(name, &last);
            if last.text != error.text {
                last.text = format!("{}; then {}", error.text, last.text);
            }
            last
        })
    }
}
