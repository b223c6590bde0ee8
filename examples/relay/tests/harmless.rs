//! Mistakes in the setup, none of which may cost a row.

use crate::relay::{self, LONG_LEASE};
use crate::server::{DOCUMENTS, Database, Server, two_databases};
use crate::starting::assert_refused;

pub const ROWS: &str = "insert into documents select n, 'a' from generate_series(1, 1000) n;";
const SCHEMA_OF_TABLE: &str =
    "select relnamespace::regnamespace::text from pg_class where relname = 'documents'";

/// Two databases that a relay, which has stopped since, has brought in step.
pub fn in_step() -> (Server, Database, Database) {
    let (server, source, target) = two_databases();
    source.run(ROWS);
    relay::copy(source, target, &[]);
    (server, source, target)
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_source_without_the_table_is_refused() {
    let (server, source, target) = in_step();
    let (from, to) = (source.url(), target.url());
    source.run("alter table documents rename to papers");
    assert_refused(&from, &to, "whether the table was renamed");
    source.run(
        "alter table papers rename to documents;
         create schema app; alter table documents set schema app",
    );
    assert_refused(&from, &to, "app.documents is outside this role's search_path");
    assert_eq!(source.value::<String>(SCHEMA_OF_TABLE), "app");

    let wrong = server.create("wrong");
    assert_refused(&wrong.url(), &to, "does not exist in the database \"wrong\"");
    assert!(wrong.value::<bool>("select to_regnamespace('document_relay') is null"));
    assert_eq!(target.rows(), 1000);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_source_that_was_emptied_while_no_relay_ran_is_copied() {
    let (_server, source, target) = in_step();
    for empty in ["delete from documents", "truncate documents"] {
        source.run(empty);
        let relay = relay::start(source, target, LONG_LEASE);
        target.wait_until("not exists (select from documents)");
        source.run(ROWS);
        target.wait_to_equal(source);
        relay::stop(relay);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_table_is_not_made_in_the_schema_of_the_relays() {
    let server = Server::new();
    let role = "document_relay";
    let (source, target) = server.create_for(role);
    source.run(&format!("set role {role}; {DOCUMENTS}"));
    let relay = relay::start_as(role, source, target, LONG_LEASE);
    source.wait_for_shares("16");
    source.run(ROWS);
    target.wait_to_equal(source);
    target.run("drop table documents");
    target.wait_to_equal(source);
    relay::stop(relay);

    for database in [source, target] {
        database.run("drop schema document_relay cascade");
        assert_eq!(database.rows(), 1000);
    }
    target.run(&format!("alter role {role} in database target set search_path = {role}"));
    assert_refused(&source.url_for(role), &target.url_for(role), "has no schema for it");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_that_is_in_the_schema_of_the_relays_is_copied_with_a_warning() {
    let server = Server::new();
    let role = "document_relay";
    let (source, target) = server.create_for(role);
    source.run(&format!("set role {role}; create schema {role}; {DOCUMENTS} {ROWS}"));
    let relay = relay::start_as(role, source, target, LONG_LEASE);
    relay.line_after("the source: documents is in the schema document_relay");
    target.wait_until("(select count(*) from documents) = 1000");
    // The stop says how to drop that schema, so it warns again.
    assert_eq!(relay::stop(relay).matches("would be dropped with it").count(), 2);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_dropped_target_is_made_again_aloud_unless_one_transaction_replaces_it() {
    let (_server, source, target) = in_step();
    let relay = relay::start(source, target, LONG_LEASE);
    source.wait_for_shares("16");
    target.run("drop table documents");
    relay.line_after("the target: made documents");
    target.wait_to_equal(source);

    target.run(
        "begin; drop table documents;
         create table documents (id bigint primary key, body text, mine int default 1); commit",
    );
    target.wait_until("(select sum(mine) from documents) = 1000");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_stop_says_what_remains_and_gives_a_command_that_removes_it() {
    let (_server, source, target) = two_databases();
    source.run(ROWS);
    let untouched = [source, target].map(|database| database.dump(&["--schema-only"]));
    let output = relay::copy(source, target, &[]);
    let last_line = output.lines().last().unwrap();
    assert!(last_line.contains("document_relay.changes grows"), "{output}");

    for (database, untouched) in [source, target].into_iter().zip(untouched) {
        database.run(last_line.split('`').nth(1).unwrap());
        assert_eq!(database.dump(&["--schema-only"]), untouched);
        assert_eq!(database.rows(), 1000);
    }
}
