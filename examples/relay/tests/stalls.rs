//! What can stop a shard is named in a warning, and the shard goes on once it can.

use rustix::process::{Pid, Signal, kill_process};
use test_support::process::eventually;

use crate::proxy::Proxy;
use crate::relay::{self, LONG_LEASE, SHORT_LEASE};
use crate::server::{Database, two_databases};

const ROWS: &str = "insert into documents select n, 'a' from generate_series(1, 100) n;";

/// Processes of the test's server, which are stopped until this is dropped.
struct Frozen(Vec<i32>);

impl Frozen {
    /// Freezes those that serve a relay in this database, and are in this state.
    fn in_state(database: Database, state: &str) -> Self {
        let frozen = Self(database.value(&format!(
            "select array_agg(pid) from pg_stat_activity
             where application_name = 'relay' and datname = current_database()
                 and state = '{state}'"
        )));
        frozen.signal(Signal::STOP);
        frozen
    }

    fn signal(&self, signal: Signal) {
        for id in &self.0 {
            kill_process(Pid::from_raw(*id).unwrap(), signal).unwrap();
        }
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        self.signal(Signal::CONT);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn frozen_processes_of_either_database_are_named_and_replaced() {
    let (_server, source, target) = two_databases();
    source.run(ROWS);
    let relay = relay::start(source, target, SHORT_LEASE);
    target.wait_to_equal(source);

    for database in [target, source] {
        // While the relay stands still, an idle process stays idle, and so holds no lock.
        relay.signal(Signal::STOP);
        database.wait_until(
            "not exists (select from pg_stat_activity where application_name = 'relay' and state = 'active')",
        );
        let frozen = Frozen::in_state(database, "idle");
        source.run("update documents set body = body || 'a'");
        relay.signal(Signal::CONT);
        let process = relay.line_after(&format!("the {}: its process ", database.name));
        assert!(frozen.0.iter().any(|id| process.starts_with(&format!("{id} has not answered"))));
        target.wait_to_equal(source);
    }
    relay::stop(relay);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_process_that_freezes_within_a_write_is_named_and_holds_up_only_its_shard() {
    let (_server, source, target) = two_databases();
    let (proxy, target_by_proxy) = Proxy::before(target);
    // The server ends an open transaction after one lease, and the test must freeze it before that.
    let relay = relay::start(source, target_by_proxy, 6);
    source.wait_for_shares("16");
    proxy.hold("COMMIT");
    source.run("insert into documents values (0, 'a')");
    proxy.wait_until_holding(1);
    let frozen = Frozen::in_state(target, "idle in transaction");
    proxy.release("COMMIT");

    relay.line_after(&format!("left open, in the target's process {}", frozen.0[0]));
    source.run("insert into documents select n, 'b' from generate_series(1, 16) n");
    target.wait_until("(select count(*) from documents) = 15");
    drop(frozen);
    target.wait_to_equal(source);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_write_that_is_slower_than_the_time_limit_gets_more_time() {
    let (_server, source, target) = two_databases();
    target.run(
        "create function dawdle() returns trigger language plpgsql as $$ begin
             perform pg_sleep(5);
             return new;
         end $$;
         create trigger dawdle before insert on documents for each row execute function dawdle()",
    );
    source.run("insert into documents values (1, 'a')");
    let relay = relay::start(source, target, SHORT_LEASE);
    relay.line_after("has not answered for 4s");
    target.wait_to_equal(source);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_table_of_the_relays_is_made_again_if_it_is_dropped() {
    let (_server, source, target) = two_databases();
    source.run(ROWS);
    let _relay = relay::start(source, target, LONG_LEASE);
    target.wait_to_equal(source);
    for (database, table) in
        [(source, "changes"), (source, "leases"), (source, "relays"), (target, "fences")]
    {
        // The relay's own statements can take the locks in another order, and so fail this one.
        let drop = format!("drop table document_relay.{table} cascade");
        eventually(&drop, || database.connect().batch_execute(&drop).ok());
        database.wait_until(&format!("to_regclass('document_relay.{table}') is not null"));
        source.run("update documents set body = body || 'a'");
        target.wait_to_equal(source);
    }
    // Leases still end with their holder.
    let ties =
        "select count(*) from pg_constraint where confrelid = 'document_relay.relays'::regclass";
    assert_eq!(source.value::<i64>(ties), 1);
}
