//! Databases that a relay with version 1 of the schema has set up, or still uses.

use test_support::process::eventually;

use crate::relay::{self, LONG_LEASE};
use crate::server::{Database, two_databases};

const BOTH: &str = include_str!("fixtures/schema-v1/both.sql");
const SOURCE: &str = include_str!("fixtures/schema-v1/source.sql");
const TARGET: &str = include_str!("fixtures/schema-v1/target.sql");

const ROWS: &str = "insert into documents select n, 'a' from generate_series(1, 160) n;";

/// What a relay of version 1 does at each start.
fn set_up_as_version_1(source: Database, target: Database) {
    target.run(&[BOTH, TARGET].concat());
    source.run(&[BOTH, SOURCE].concat());
}

/// Renews as a relay of version 1 does, for one that is called `old`.
fn renew_as_version_1(source: Database, target: Database) {
    let identity: String = target.value(
        "select concat_ws(' ', id, oid, 'documents'::regclass::oid)
         from document_relay.identity, pg_database where datname = current_database()",
    );
    assert!(source.value::<bool>(&format!(
        "select document_relay.renew('old', '{identity}', 3600,
             array(select id from document_relay.leases where holder = 'old'))"
    )));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn version_1_is_upgraded_and_its_backlog_is_copied() {
    let (_server, source, target) = two_databases();
    source.run(ROWS);
    target.run(ROWS);
    set_up_as_version_1(source, target);
    source.run("delete from documents");
    let relay = relay::start(source, target, LONG_LEASE);
    target.wait_to_equal(source);
    source.run(ROWS);
    target.wait_to_equal(source);
    source.wait_until("not exists (select from document_relay.changes)");
    assert!(!relay::stop(relay).contains("WARN"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_statements_of_version_1_share_the_shards_with_this_relay() {
    let (_server, source, target) = two_databases();
    set_up_as_version_1(source, target);
    renew_as_version_1(source, target);
    let _relay = relay::start(source, target, LONG_LEASE);
    source.wait_until("(select count(*) from document_relay.relays) = 2");
    // The upgrade has dropped the backlog, so the old relay must catch up under new leases.
    source.wait_for_shares("8");
    set_up_as_version_1(source, target);
    renew_as_version_1(source, target);
    source.wait_for_shares("8,8");

    source.run(ROWS);
    target.wait_until("(select count(*) from documents) = 80");
    let take = "
        delete from document_relay.changes where ctid = any(array(
            select ctid from document_relay.changes
            where shard in (select shard from document_relay.leases where holder = 'old')
            limit 5000 for update skip locked
        ))";
    assert_eq!(source.connect().execute(take, &[]).unwrap(), 80);

    source.run("delete from document_relay.relays where name = 'old'");
    target.wait_to_equal(source);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_running_relay_upgrades_a_schema_that_version_1_has_made_again() {
    let (_server, source, target) = two_databases();
    let _relay = relay::start(source, target, LONG_LEASE);
    source.wait_for_shares("16");
    let replace = format!("drop schema document_relay cascade; {BOTH} {SOURCE}");
    // The relay's own statements can take the locks in another order, and so fail this one.
    eventually("a new schema", || source.connect().batch_execute(&replace).ok());
    source.run(ROWS);
    target.wait_to_equal(source);
}
