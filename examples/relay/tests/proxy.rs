//! A network between a relay and a server, which can hold back what the relay sends.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex};
use test_support::process::eventually;

use crate::server::Database;

#[derive(Default)]
struct Rules {
    /// A message that contains one of these texts waits.
    texts: Vec<&'static str>,
    waiting: usize,
}

#[derive(Clone, Default)]
pub struct Proxy(Arc<(Mutex<Rules>, Condvar)>);

impl Proxy {
    /// Also returns the database as it is reached through the proxy.
    pub fn before(database: Database) -> (Self, Database) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let proxy = Self::default();
        let shared = proxy.clone();
        thread::spawn(move || {
            for relay in listener.incoming().flatten() {
                let proxy = shared.clone();
                thread::spawn(move || proxy.serve(&relay, database.port));
            }
        });
        (proxy, Database { port, ..database })
    }

    /// The empty text holds back every message.
    pub fn hold(&self, text: &'static str) {
        self.0.0.lock().texts.push(text);
    }

    pub fn release(&self, text: &str) {
        self.0.0.lock().texts.retain(|held| *held != text);
        self.0.1.notify_all();
    }

    pub fn wait_until_holding(&self, messages: usize) {
        eventually("a message to hold", || (self.0.0.lock().waiting >= messages).then_some(()));
    }

    fn serve(&self, relay: &TcpStream, port: u16) -> io::Result<()> {
        let server = TcpStream::connect(("127.0.0.1", port))?;
        thread::scope(|scope| {
            scope.spawn(|| {
                let _ = io::copy(&mut &server, &mut &*relay);
                relay.shutdown(Shutdown::Both)
            });
            let _ = self.forward(relay, &server);
            server.shutdown(Shutdown::Both)
        })
    }

    fn forward(&self, mut relay: &TcpStream, mut server: &TcpStream) -> io::Result<()> {
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = relay.read(&mut buffer)? {
            let message = String::from_utf8_lossy(&buffer[..length]);
            let mut rules = self.0.0.lock();
            rules.waiting += 1;
            self.0
                .1
                .wait_while(&mut rules, |rules| rules.texts.iter().any(|t| message.contains(t)));
            rules.waiting -= 1;
            drop(rules);
            server.write_all(&buffer[..length])?;
        }
        Ok(())
    }
}
