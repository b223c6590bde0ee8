//! A relay as a guest on a busy server.

use std::time::{Duration, Instant};

use test_support::process::eventually;

use crate::relay::{self, LONG_LEASE};
use crate::server::{DOCUMENTS, Database, Server, two_databases};

const ROWS: &str = "insert into documents select n, 'a' from generate_series(1, 20000) n;";
const ALL_COPIED: &str = "(select count(*) from documents) = 20000";

#[test]
#[ignore = "needs PostgreSQL"]
fn a_slow_autovacuum_gives_way_to_the_first_start() {
    let (server, source, target) = two_databases();
    source.run(&format!(
        "alter table documents
             set (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1);
         {ROWS}
         update documents set body = repeat('b', 1000); delete from documents where id > 10"
    ));
    source.run("alter system set autovacuum_naptime = 1");
    source.run("select pg_reload_conf()");
    source.wait_until(
        "exists (select from pg_stat_progress_vacuum where relid = 'documents'::regclass)",
    );

    let _relay = relay::start(source, target, LONG_LEASE);
    target.wait_to_equal(source);
    assert!(server.log().contains("canceling autovacuum task"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn writers_do_not_wait_while_the_first_start_waits_for_a_vacuum() {
    let (_server, source, target) = two_databases();
    // The lock of a vacuum that the server does not cancel.
    let mut vacuum = source.connect();
    vacuum.batch_execute("begin; lock documents in share update exclusive mode").unwrap();
    let relay = relay::start(source, target, LONG_LEASE);
    source.wait_until(
        "exists (select from pg_locks where relation = 'documents'::regclass and not granted)",
    );
    source.run(
        "begin; lock documents in row exclusive mode nowait;
         insert into documents values (1, 'a'); commit",
    );
    relay.line_after("waiting for the source: a vacuum or an open transaction holds documents");
    vacuum.batch_execute("commit").unwrap();
    target.wait_to_equal(source);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tries_to_make_the_triggers_back_off() {
    let (server, source, target) = two_databases();
    let mut writer = source.connect();
    writer.batch_execute("begin; insert into documents values (1, 'a')").unwrap();
    let began = Instant::now();
    let _relay = relay::start(source, target, LONG_LEASE);
    eventually("three tries", || {
        (server.log().matches("ERROR:  a vacuum").count() >= 3).then_some(())
    });
    // Three waits of 1 s, and pauses of at least 1.5 s and 3 s. A slow machine only adds to that.
    assert!(began.elapsed() >= Duration::from_millis(7500));
    writer.batch_execute("commit").unwrap();
    target.wait_to_equal(source);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_relay_works_with_the_connections_that_it_is_allowed() {
    for limit in [2, 3] {
        let server = Server::new();
        let (source, target) = server.create_for("guest");
        source.run(&format!(
            "alter role guest connection limit {limit}; set role guest; {DOCUMENTS} {ROWS}"
        ));
        let relay = relay::start_as("guest", source, target, 10);
        relay.line_after("going on with fewer connections");
        target.wait_until(ALL_COPIED);
        let output = relay::stop(relay);
        // No lease was lost, so no catch-up began again.
        assert_eq!(output.matches("shard(s)").count(), 1, "{output}");
        assert!(!output.contains("giving a shard back"), "{output}");
        let refusals = server.log().matches("too many connections").count();
        assert!(refusals <= 20, "{refusals}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn connections_to_the_source_make_room_for_one_to_the_target() {
    let server = Server::new();
    let (source, target) = server.create_for("guest");
    source.run(&format!("set role guest; {DOCUMENTS} {ROWS}"));
    let _relay = relay::start_as("guest", source, target, LONG_LEASE);
    target.wait_until(ALL_COPIED);
    let sessions = "from pg_stat_activity where usename = 'guest' and datname = current_database()";
    assert!(source.value::<i64>(&format!("select count(*) {sessions}")) >= 2);

    source.run("alter role guest connection limit 2");
    target.run(&format!("select pg_terminate_backend(pid, 60000) {sessions}"));
    source.run("update documents set body = 'b' where id <= 100");
    target.wait_to_equal(source);
}

/// The entries of the table of changes that are read during the next 32 or more looks at it.
fn entries_read_by_polls(source: Database) -> i64 {
    let counts = || -> Vec<i64> {
        source.value(
            "select array[seq_scan + index.idx_scan, seq_tup_read + idx_tup_read]
             from pg_stat_user_tables join pg_stat_user_indexes as index using (relid)
             where indexrelname = 'changes_shard'",
        )
    };
    let before = counts();
    eventually("polls", || Some(counts()).filter(|now| now[0] >= before[0] + 32))[1] - before[1]
}

#[test]
#[ignore = "needs PostgreSQL"]
fn polls_do_not_read_the_dead_changes_that_an_old_snapshot_keeps() {
    let (_server, source, target) = two_databases();
    let _relay = relay::start(source, target, LONG_LEASE);
    source.wait_for_shares("16");
    let mut old = source.connect();
    old.batch_execute(
        "begin isolation level repeatable read; insert into documents values (0, 'late')",
    )
    .unwrap();
    source.run(ROWS);
    // More than one poll takes, all in one shard.
    source.run(
        "do $$ begin for n in 1..6000 loop
             update documents set body = n where id = 1;
         end loop; end $$",
    );
    target.wait_to_equal(source);

    for statistics in ["", "analyze document_relay.changes"] {
        source.run(statistics);
        // The server's counts come late, so the first ones still include the work. Each shard has
        // over 1,000 dead changes, and the open transaction has one that is alive.
        eventually("polls that read little", || {
            (entries_read_by_polls(source) < 100).then_some(())
        });
    }
    old.batch_execute("commit").unwrap();
    target.wait_to_equal(source);
    source.wait_until("not exists (select from document_relay.changes)");
}
