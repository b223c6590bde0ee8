//! A relay copies only between two databases that belong together.

use test_support::process::{Process, eventually};

use crate::harmless::{ROWS, in_step};
use crate::proxy::Proxy;
use crate::relay::{self, LONG_LEASE, OVERWRITE, assert_refused_harmlessly as assert_refused};
use crate::server::{DOCUMENTS, Database, Server, two_databases};

pub const SWAPPED: &str = "--from and --to are swapped";
pub const MORE_ROWS: &str =
    "insert into documents select n, 'b' from generate_series(1001, 1500) n;";
const ONE_ROW: &str = "insert into documents values (1, 'other');";

/// Waits for a warning about `what`, which must name the way on.
#[track_caller]
fn wait_for_mismatch(relay: &Process, what: &str) {
    assert!(relay.line_after(&format!("waiting for {what}")).contains("--overwrite-target"));
}

pub fn assert_records_no_changes(target: Database) {
    assert!(target.value::<bool>(
        "select to_regclass('document_relay.changes') is null
             and not exists (select from pg_trigger where tgrelid = 'documents'::regclass)"
    ));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn swapped_urls_are_refused_even_with_the_flag_and_after_a_crash() {
    let (mut server, source, target) = in_step();
    source.run(MORE_ROWS);
    assert_refused(target, source, &[], SWAPPED);
    server.crash();
    server.start();
    assert_refused(target, source, OVERWRITE, SWAPPED);

    // Neither changes its side with a third database.
    let third = server.create("third");
    third.run(DOCUMENTS);
    assert_refused(third, source, OVERWRITE, "the target: it is the source of a pair");
    assert_refused(target, third, OVERWRITE, "the source: it is the target of a pair");
    relay::copy(source, target, &[]);
    assert_eq!(target.rows(), 1500);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_sides_can_be_changed_once_both_schemas_are_dropped() {
    let (_server, source, target) = in_step();
    for database in [source, target] {
        database.run("drop schema document_relay cascade");
    }
    target.run(MORE_ROWS);
    assert_refused(target, source, &[], "it has 1000 row(s)");
    relay::copy(target, source, OVERWRITE);
    assert_eq!(source.rows(), 1500);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn another_database_is_refused_as_the_source_whatever_it_was_made_from() {
    let (server, source, target) = in_step();
    let other = server.create("other");
    other.run(&format!("{DOCUMENTS} {ONE_ROW}"));
    assert_refused(other, target, &[], "the target: it is paired with another source");

    let only_schema = server.create("only_schema");
    only_schema.run(&source.dump(&["--schema-only"]));
    assert_refused(only_schema, target, &[], "the target: it is paired with another source");

    // Its table even has the same oid.
    server.database("postgres").run("create database twin template source");
    assert_refused(server.database("twin"), target, &[], "the source: it is a copy");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restored_source_is_copied_only_with_the_flag() {
    let (_server, source, target) = in_step();
    let backup = source.dump(&[]);
    source.run(MORE_ROWS);
    relay::copy(source, target, &[]);

    let new_server = Server::new();
    let restored = new_server.create("source");
    restored.run(&backup);
    assert_refused(restored, target, &[], "the source: it is a copy of a paired database, or was");
    assert_refused(target, restored, OVERWRITE, SWAPPED);
    relay::copy(restored, target, OVERWRITE);
    assert_eq!(target.rows(), 1000);

    restored.run("update documents set body = 'c'");
    relay::copy(restored, target, &[]);
    assert_refused(source, target, &[], "the target: it is paired with another source");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_restored_target_is_written_only_with_the_flag() {
    let (server, source, target) = in_step();
    let restored = server.create("restored");
    restored.run(&target.dump(&[]));
    source.run(MORE_ROWS);
    assert_refused(source, restored, &[], "the target: it is a copy");
    relay::copy(source, restored, OVERWRITE);
    assert_refused(source, target, &[], "the source: it is paired with another target");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_pair_outlives_a_failover() {
    let (server, source, _) = in_step();
    source.run(MORE_ROWS);
    let standby = server.copy();
    relay::copy(standby.database("source"), standby.database("target"), &[]);
    assert_eq!(standby.database("target").rows(), 1500);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_mistyped_source_is_refused_before_and_after_a_correct_run() {
    let (server, source, target) = two_databases();
    source.run(ROWS);
    let typo = server.create("sauce");
    let why = "relation \"documents\" does not exist in the database \"sauce\"";
    assert_refused(typo, target, &[], why);
    relay::copy(source, target, &[]);
    assert_refused(typo, target, &[], why);
    assert_refused(typo, target, OVERWRITE, why);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_mistyped_target_does_not_take_the_source_from_its_pair() {
    let (server, source, _) = in_step();
    let why = "the source: it is paired with another target";
    assert_refused(source, server.create("typo"), &[], why);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_target_with_rows_of_its_own_needs_the_flag_once() {
    let (_server, source, target) = two_databases();
    target.run("insert into documents select n, 'own' from generate_series(1, 4000) n");
    let why = "the target: it has 4000 row(s), and is not paired with this source; check --from and \
               --to, or start a relay with --overwrite-target";
    assert_refused(source, target, &[], why);
    source.run(ROWS);
    assert_refused(source, target, &[], why);
    assert!(relay::copy(source, target, OVERWRITE).contains("are now a pair"));
    source.run(MORE_ROWS);
    relay::copy(source, target, &[]);
    assert!(!relay::copy(source, target, OVERWRITE).contains("are now a pair"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn of_two_sources_that_start_together_one_gets_the_target_and_the_other_is_not_touched() {
    let (server, first, target) = two_databases();
    let second = server.create("second");
    first.run(ROWS);
    second.run(&format!("{DOCUMENTS} {ONE_ROW}"));
    // The first has found the target free, and has yet to write its record there.
    let (proxy, first_by_proxy) = Proxy::before(first);
    proxy.hold("insert into document_relay.pair");
    let _winner = relay::start(first_by_proxy, target, LONG_LEASE);
    proxy.wait_until_holding(1);
    let mut loser = relay::start(second, target, LONG_LEASE);
    target.wait_until("exists (select from pg_locks where locktype = 'advisory' and not granted)");
    proxy.release("insert into document_relay.pair");

    assert_eq!(loser.wait().code(), Some(1));
    assert!(loser.output().contains("the target: it is paired with another source"));
    assert!(second.value::<bool>("select to_regnamespace('document_relay') is null"));
    target.wait_to_equal(first);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_relay_whose_target_is_given_to_another_source_writes_no_more() {
    let (server, first, target) = in_step();
    let second = server.create("second");
    second.run(&format!("{DOCUMENTS} {ONE_ROW}"));
    // It has its leases, but sets its fences only after the new pair has set its own.
    let (before_first, first_by_proxy) = Proxy::before(first);
    let (before_target, target_by_proxy) = Proxy::before(target);
    before_target.hold("insert into document_relay.fences");
    let ousted = relay::start(first_by_proxy, target_by_proxy, LONG_LEASE);
    before_target.wait_until_holding(3);
    before_first.hold("document_relay.renew");
    before_first.wait_until_holding(1);

    relay::copy(second, target, OVERWRITE);
    before_target.release("insert into document_relay.fences");
    ousted.line_after("dropped a batch, as the target's table is not the paired one");
    before_first.release("document_relay.renew");
    wait_for_mismatch(&ousted, "the target: it is paired with another source");
    relay::stop(ousted);
    assert_eq!(target.value::<Vec<String>>("select array_agg(body) from documents"), ["other"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_source_table_that_is_replaced_under_a_relay_is_not_copied_without_the_flag() {
    let (_server, source, target) = two_databases();
    source.run(ROWS);
    // The flag counts only at the start.
    let relay = relay::start_with(source, target, OVERWRITE);
    target.wait_to_equal(source);
    source.run("drop table documents");
    relay.line_after("waiting for the source: relation \"documents\" does not exist");
    source.run(&format!("{DOCUMENTS} insert into documents select generate_series(1, 10)"));
    wait_for_mismatch(&relay, "the source: its table documents was replaced");
    source.run("insert into documents select generate_series(11, 900)");
    assert_refused(source, target, &[], "the source: its table documents was replaced");
    assert_eq!(target.value::<i64>("select count(body) from documents"), 1000);

    // The relay that has waited joins the new pair.
    let _second = relay::start_with(source, target, OVERWRITE);
    source.wait_for_shares("8,8");
    target.wait_to_equal(source);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_that_takes_the_name_of_the_source_during_a_batch_is_not_read() {
    let (_server, source, target) = in_step();
    let (proxy, source_by_proxy) = Proxy::before(source);
    // The catch-up has the target's ids, and is about to look them up in the source.
    proxy.hold("id = any($1)");
    let relay = relay::start(source_by_proxy, target, LONG_LEASE);
    proxy.wait_until_holding(3);
    // The check that comes with each renewal must not notice first.
    proxy.hold("document_relay.renew");
    proxy.wait_until_holding(4);
    source.run(&format!("alter table documents rename to papers; {DOCUMENTS} {ONE_ROW}"));
    proxy.release("id = any($1)");
    relay.line_after("the source: the table documents is not the paired one");
    proxy.release("document_relay.renew");
    wait_for_mismatch(&relay, "the source: the paired table is public.papers");
    assert_eq!(target.rows(), 1000);

    source.run("delete from papers where id > 500");
    source.run("drop table documents; alter table papers rename to documents");
    target.wait_to_equal(source);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn another_table_is_not_taken_for_the_target() {
    let (_server, source, target) = in_step();
    // By default, a schema with the role's name comes first in the search_path.
    target.run(&format!("create schema relay; {DOCUMENTS} {MORE_ROWS}"));
    assert_refused(source, target, &[], "the target: the paired table is public.documents");
    target.run("drop schema relay cascade");

    let relay = relay::start(source, target, LONG_LEASE);
    relay.line_after("holding 16 shard(s)");
    target.run(&format!("drop table documents; {DOCUMENTS} {MORE_ROWS}"));
    source.run("update documents set body = 'c'");
    wait_for_mismatch(&relay, "the target: its table documents was replaced");
    relay::stop(relay);
    assert_eq!(target.value::<i64>("select count(*) from documents where body = 'b'"), 500);
    assert_eq!(target.rows(), 500);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_running_relay_does_not_set_up_a_source_whose_schema_was_dropped() {
    let (_server, source, target) = in_step();
    let relay = relay::start(source, target, LONG_LEASE);
    relay.line_after("holding 16 shard(s)");
    let drop = "drop schema document_relay cascade";
    // The relay's own statements can take the locks in another order, and so fail this one.
    eventually(drop, || source.connect().batch_execute(drop).ok());
    wait_for_mismatch(&relay, "the source: it is not paired");
    relay::stop(relay);
    assert!(source.value::<bool>("select to_regnamespace('document_relay') is null"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_triggers_that_a_target_has_from_a_dump_of_the_source_are_removed_or_refused() {
    let (server, source, _) = in_step();
    let with_record = server.create("with_record");
    with_record.run(&source.dump(&[]));
    assert_refused(source, with_record, OVERWRITE, "it is the source of a pair, or a copy of one");

    let target = server.create("only_schema");
    target.run(&source.dump(&["--schema-only"]));
    relay::copy(source, target, OVERWRITE);
    assert_records_no_changes(target);
}
