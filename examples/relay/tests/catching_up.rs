//! Changes that fire no trigger, which only a catch-up finds.

use crate::harmless::ROWS;
use crate::relay::{self, OVERWRITE};
use crate::server::{Server, two_databases};

const OFTEN: &[&str] = &["--catch-up", "1"];

#[test]
#[ignore = "needs PostgreSQL"]
fn a_partition_that_is_attached_detached_or_dropped_is_caught_up() {
    let (_server, source, target) = two_databases();
    source.run(&format!(
        "drop table documents;
         create table documents (id bigint primary key, body text) partition by range (id);
         create table low partition of documents for values from (0) to (2000); {ROWS}
         create table high (like documents); insert into high select generate_series(2000, 2100)"
    ));
    let relay = relay::start_with(source, target, OFTEN);
    target.wait_to_equal(source);
    for change in [
        "alter table documents attach partition high for values from (2000) to (3000)",
        "alter table documents detach partition low",
        "drop table high",
    ] {
        source.run(change);
        target.wait_to_equal(source);
    }
    // No new lease has brought those catch-ups about.
    assert_eq!(relay::stop(relay).matches("shard(s)").count(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_rewritten_column_a_child_table_and_edits_of_the_target_are_caught_up() {
    let (_server, source, target) = two_databases();
    source.run(&format!("{ROWS} create table child () inherits (documents)"));
    let _relay = relay::start_with(source, target, OFTEN);
    target.wait_to_equal(source);
    for (database, change) in [
        (source, "insert into child values (5000, 'a')"),
        (source, "update child set body = 'b'"),
        (source, "alter table documents alter body type text using upper(body)"),
        (target, "truncate documents"),
        (target, "update documents set body = 'edited'; insert into documents values (-1, 'own')"),
    ] {
        database.run(change);
        target.wait_to_equal(source);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_prepared_transaction_that_commits_after_a_crash_is_caught_up() {
    let (mut server, source, target) = two_databases();
    server.restart_with(&[("postgresql.auto.conf", "max_prepared_transactions = 1")]);
    source.run("insert into documents values (0, 'a')");
    relay::copy(source, target, &[]);
    // Both rows are in one shard. The crash empties the table of changes.
    source.run("begin; insert into documents values (1021, 'late'); prepare transaction 'late'");
    target.run("truncate documents");
    server.crash();
    server.start();

    let _relay = relay::start_with(source, target, OFTEN);
    target.wait_to_equal(source);
    source.run("commit prepared 'late'");
    target.wait_until("(select count(*) from documents) = 2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_catch_up_reads_each_row_once_and_misses_none_where_the_two_tables_differ() {
    let mut server = Server::new();
    server.restart_with(&[("postgresql.auto.conf", "log_statement = all")]);
    let (source, target) = (server.create("source"), server.create("target"));
    // Each has more than a page of ids, all in one shard, and their pages end at other ids.
    for (database, step) in [(source, 2), (target, 3)] {
        database.run(&format!(
            "create table documents (id bigint primary key, body text);
             insert into documents select n * 1021::bigint * {step} from generate_series(1, 60000) n"
        ));
    }
    relay::copy(source, target, OVERWRITE);

    // The server logs the ids of each read.
    let log = server.log();
    let reads = log
        .lines()
        .filter_map(|line| line.split_once("$1 = '{")?.1.split_once("}', $2 = '4194304'"));
    let ids: usize = reads.map(|(ids, _)| ids.split(',').count()).sum();
    assert_eq!(ids, 100_000);
}
