//! Polls devices on a period and stores their readings, through the outages of a gateway and of the
//! store. Nothing here schedules or reconnects: the queue keeps the period and spares a gateway that
//! is down, and a worker whose connection keeps failing makes a new one.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use requeue::{BoxError, Failure, Queue, RunContext, ThreadPool};

const PERIOD: Duration = Duration::from_millis(50);
const GATEWAYS: [&str; 3] = ["north", "south", "west"];
const DEVICES_EACH: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Device {
    gateway: &'static str,
    number: u32,
}

fn main() -> Result<(), BoxError> {
    env_logger::init(); // `RUST_LOG=warn` shows each failure, and each new connection.
    let queue = Queue::builder().fair_by(|device: &Device| device.gateway).build()?;
    for gateway in GATEWAYS {
        queue.add_all((0..DEVICES_EACH).map(|number| Device { gateway, number }))?;
    }
    let pool = ThreadPool::builder(&queue).spawn_init(|_| Ok(Connection::open()?), poll)?;

    await_readings("at the start");
    for (name, is_down) in [("the south gateway", &SOUTH_IS_DOWN), ("the store", &STORE_IS_DOWN)] {
        is_down.store(true, SeqCst);
        thread::sleep(4 * PERIOD);
        is_down.store(false, SeqCst);
        await_readings(&format!("after {name} was down"));
    }
    let stats = pool.shutdown_now()?.stats;
    println!("{} given up, {} retried", stats.given_up, stats.retried);
    Ok(())
}

fn poll(store: &mut Connection, device: &Device, ctx: &RunContext<Device>) -> Result<(), Failure> {
    ctx.repeat_every(PERIOD); // First, so that it holds even if the very first run fails.
    ask_gateway(device).map_err(Failure::retry_group)?; // One device at a time tries a dead gateway.
    Ok(store.insert(*device)?)
}

fn await_readings(when: &str) {
    let devices = GATEWAYS.len() * DEVICES_EACH as usize;
    READINGS.lock().clear();
    while READINGS.lock().len() < devices {
        thread::sleep(PERIOD / 5);
    }
    println!("{when}, all {devices} devices were polled");
}

// The world outside.

static SOUTH_IS_DOWN: AtomicBool = AtomicBool::new(false);
static STORE_IS_DOWN: AtomicBool = AtomicBool::new(false);
static READINGS: Mutex<BTreeSet<Device>> = Mutex::new(BTreeSet::new());

fn ask_gateway(device: &Device) -> Result<(), &'static str> {
    if device.gateway == "south" && SOUTH_IS_DOWN.load(SeqCst) { Err("no route") } else { Ok(()) }
}

/// Once it has met an outage, it stays dead.
struct Connection {
    is_dead: bool,
}

impl Connection {
    fn open() -> io::Result<Self> {
        match STORE_IS_DOWN.load(SeqCst) {
            true => Err(ErrorKind::ConnectionRefused.into()),
            false => Ok(Self { is_dead: false }),
        }
    }

    fn insert(&mut self, reading: Device) -> io::Result<()> {
        self.is_dead |= STORE_IS_DOWN.load(SeqCst);
        if self.is_dead {
            return Err(ErrorKind::BrokenPipe.into());
        }
        READINGS.lock().insert(reading);
        Ok(())
    }
}
