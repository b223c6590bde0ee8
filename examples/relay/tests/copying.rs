//! One relay, and each kind of change.

use crate::relay::{self, LONG_LEASE, OVERWRITE};
use crate::server::{DOCUMENTS, Server, two_databases};

const SOME_ROWS: &str = "insert into documents select n, 'a' from generate_series(-100, 100) n;";

#[test]
#[ignore = "needs PostgreSQL"]
fn every_kind_of_change_reaches_the_target() {
    let (_server, source, target) = two_databases();
    source.run(SOME_ROWS);
    target.run("insert into documents values (1, 'stale'), (-500, 'only here'), (500, null)");
    let relay = relay::start_with(source, target, OVERWRITE);
    target.wait_to_equal(source);

    for change in [
        "insert into documents values (-9223372036854775808, null), (9223372036854775807, '')",
        r#"insert into documents values (200, E'''); drop table documents; --\n\\ "{ü,NULL}"')"#,
        "update documents set body = null where id % 2 = 0",
        "update documents set body = '' where body is null",
        "update documents set body = repeat(md5('a'), 100000) where id = 3",
        "update documents set id = id + 1001 where id between 1 and 50",
        "delete from documents where id < -50",
        "set session_replication_role = replica; delete from documents where id = 0",
        "create role app; grant insert on documents to app;
         set role app; insert into documents values (300, 'by a user with no other rights')",
        "truncate documents; insert into documents values (7, 'after')",
        "truncate documents",
    ] {
        source.run(change);
        target.wait_to_equal(source);
    }
    source.wait_until("not exists (select from document_relay.changes)");
    relay::stop(relay);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_change_that_commits_after_later_ones_is_not_skipped() {
    let (_server, source, target) = two_databases();
    source.run(SOME_ROWS);
    let _relay = relay::start(source, target, LONG_LEASE);
    target.wait_to_equal(source);

    let mut slow = source.connect();
    slow.batch_execute("begin; insert into documents values (1000, 'slow')").unwrap();
    source.run("update documents set body = 'quick'");
    target.wait_to_equal(source);
    slow.batch_execute("commit").unwrap();
    target.wait_to_equal(source);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_next_start_repairs_both_tables_and_writes_only_what_differs() {
    let (_server, source, target) = two_databases();
    source.run(SOME_ROWS);
    let relay = relay::start(source, target, LONG_LEASE);
    target.wait_to_equal(source);
    relay::stop(relay);

    source.run("update documents set body = 'b' where id = 1; delete from documents where id = 2");
    target.run("update documents set body = 'c' where id = 3; delete from documents where id = 4");
    target.run("create table before as select id, xmin as version from documents");
    let _relay = relay::start(source, target, LONG_LEASE);
    target.wait_to_equal(source);
    let rewritten = "select array_agg(id order by id) from documents join before using (id)
                     where not documents.xmin = version";
    assert_eq!(target.value::<Vec<i64>>(rewritten), [1, 3]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_refused_row_is_named_and_goes_through_once_it_or_the_rule_is_corrected() {
    let (_server, source, target) = two_databases();
    target.run("alter table documents add constraint polite check (body <> 'rude')");
    source.run(
        "insert into documents select n, 'a' from generate_series(1, 8000) n;
         update documents set body = 'rude' where id in (77, 4321)",
    );
    let relay = relay::start(source, target, LONG_LEASE);
    for id in [77, 4321] {
        assert!(relay.line_after(&format!("row {id} is refused by the target")).contains("polite"));
    }
    target.wait_until("(select count(*) from documents) = 7998");

    source.run("update documents set body = 'kind' where id = 77");
    target.wait_until("(select body from documents where id = 77) = 'kind'");
    target.run("alter table documents drop constraint polite");
    target.wait_to_equal(source);
    for line in relay::stop(relay).lines().filter(|line| line.contains("refused")) {
        assert!(line.contains("row 77 ") || line.contains("row 4321 "), "{line}");
        assert!(!line.contains("rude"), "{line}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_locked_row_does_not_hold_back_its_batch() {
    let (_server, source, target) = two_databases();
    source.run(SOME_ROWS);
    let _relay = relay::start(source, target, LONG_LEASE);
    target.wait_to_equal(source);

    let mut user = target.connect();
    user.batch_execute("begin; select from documents where id = 1 for update").unwrap();
    source.run("update documents set body = 'b'");
    target.wait_until("array(select id from documents where body = 'a') = '{1}'");
    user.batch_execute("commit").unwrap();
    target.wait_to_equal(source);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_either_server_loses_in_a_crash_is_repaired() {
    let mut servers = [Server::new(), Server::new()];
    let (source, target) = (servers[0].create("source"), servers[1].create("target"));
    source.run(&format!("{DOCUMENTS} {SOME_ROWS}"));
    let relay = relay::start(source, target, LONG_LEASE);
    target.wait_to_equal(source);

    for server in &mut servers {
        // No trigger sees this, just as none sees a commit that a crash undoes.
        target.run("delete from documents where id > 0");
        server.crash();
        server.start();
        target.wait_to_equal(source);
    }

    servers[1].stop();
    source.run("update documents set body = 'while the target is down'");
    source.wait_until("not exists (select from document_relay.changes)");
    servers[1].start();
    target.wait_to_equal(source);
    relay::stop(relay);
}
