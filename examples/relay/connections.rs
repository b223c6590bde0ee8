//! The few connections to one database that all threads share.
//!
//! They are opened when needed. If the server refuses one, the threads take turns with those that
//! are open, and ask for another less and less often.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use requeue::Backoff;

use crate::connection::{Connection, Connector};
use crate::error::{Cause, Error, warn_sparingly};

/// Only an urgent call starts while this many are in use. So it waits for no other call, unless the
/// server allows too few connections.
const MOST_IN_USE: usize = 3;

pub struct Connections {
    connector: Connector,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: VecDeque<Connection>,
    /// Includes those that are being opened.
    in_use: usize,
    /// One for each thread that waits, in the order in which they are served.
    line: VecDeque<Arc<Condvar>>,
    refusal: Option<Refusal>,
}

/// The last try to connect, if it failed.
struct Refusal {
    error: Error,
    at: Instant,
    /// The refusals in a row before this one.
    earlier: u32,
    pause: Duration,
}

impl Refusal {
    /// A first connection is asked for again within seconds, and a further one within minutes.
    fn stands(&self, has_connection: bool) -> bool {
        self.at.elapsed() < if has_connection { self.pause * 30 } else { self.pause }
    }
}

impl State {
    fn wake_first(&self) {
        if let Some(first) = self.line.front() {
            first.notify_one();
        }
    }

    /// Tries that `began` before the last refusal count as one with it.
    fn refuse(&mut self, error: Error, began: Instant) {
        let earlier = self.refusal.as_ref().map(|last| last.earlier + u32::from(last.at < began));
        let earlier = earlier.unwrap_or(0);
        let backoff = Backoff::exponential(Duration::from_millis(250), Duration::from_secs(4));
        let pause = backoff.jitter(0.25).delay(earlier);
        self.refusal = Some(Refusal { error, at: Instant::now(), earlier, pause });
    }
}

impl Connections {
    pub fn new(connector: Connector) -> Self {
        Self { connector, state: Mutex::default() }
    }

    /// Waits for a connection, and lends it to `work`, which gives it back unless it is broken.
    /// Fails only if none is open and none can be opened.
    pub fn lend<T>(
        &self,
        is_urgent: bool,
        work: impl FnOnce(Connection) -> (Result<T, Error>, Option<Connection>),
    ) -> Result<T, Error> {
        loop {
            let mut loan = self.wait_for_turn(is_urgent)?;
            if let Some(connection) = loan.connection.take().or_else(|| self.open()) {
                let result;
                (result, loan.connection) = work(connection);
                return result;
            }
        }
    }

    /// Makes room for a connection to the other database, which was refused with `error`.
    pub fn close_spares(&self, error: &Error) {
        let mut state = self.state.lock();
        if state.idle.len() > 1 {
            state.idle.truncate(1);
            state.refuse(error.clone(), Instant::now());
        }
    }

    /// The loan has no connection if the caller is to open one.
    fn wait_for_turn(&self, is_urgent: bool) -> Result<Loan<'_>, Error> {
        let (mut state, me) = (self.state.lock(), Arc::new(Condvar::new()));
        if is_urgent {
            state.line.push_front(me.clone())
        } else {
            state.line.push_back(me.clone())
        }
        let turn = loop {
            if Arc::ptr_eq(&state.line[0], &me) && (is_urgent || state.in_use < MOST_IN_USE) {
                let has_connection = state.in_use > 0;
                match state.refusal.as_ref().filter(|refusal| refusal.stands(has_connection)) {
                    Some(_) if state.idle.is_empty() && has_connection => {}
                    Some(refusal) if state.idle.is_empty() => break Err(refusal.error.clone()),
                    _ => break Ok(self.loan(&mut state)),
                }
            }
            me.wait(&mut state);
        };
        state.line.pop_front();
        state.wake_first();
        turn
    }

    fn loan(&self, state: &mut State) -> Loan<'_> {
        state.in_use += 1;
        Loan { connection: state.idle.pop_front(), home: self }
    }

    fn open(&self) -> Option<Connection> {
        let began = Instant::now();
        let opened = self.connector.connect();
        let mut state = self.state.lock();
        match &opened {
            Ok(_) => state.refusal = None,
            Err(error) => {
                if error.cause == Cause::Crowded && state.in_use + state.idle.len() > 1 {
                    warn_sparingly(format!("going on with fewer connections to {error}"));
                }
                state.refuse(error.clone(), began);
            }
        }
        opened.ok()
    }
}

/// Gives its place back when it is dropped, also in a panic.
struct Loan<'a> {
    connection: Option<Connection>,
    home: &'a Connections,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        let mut state = self.home.state.lock();
        state.in_use -= 1;
        state.idle.extend(self.connection.take());
        state.wake_first();
    }
}
