//! Pairs that relays with versions 1 and 2 of the schema have set up. Those kept no record of the pair.

use crate::harmless::ROWS;
use crate::pairing::{MORE_ROWS, SWAPPED, assert_records_no_changes};
use crate::proxy::Proxy;
use crate::relay::{self, LONG_LEASE, OVERWRITE, assert_refused_harmlessly as assert_refused};
use crate::server::{Database, Server, two_databases};

struct Version {
    both: &'static str,
    source: &'static str,
    target: &'static str,
}

const VERSIONS: [Version; 2] = [
    Version {
        both: include_str!("fixtures/schema-v1/both.sql"),
        source: include_str!("fixtures/schema-v1/source.sql"),
        target: include_str!("fixtures/schema-v1/target.sql"),
    },
    Version {
        both: include_str!("fixtures/schema-v2/both.sql"),
        source: include_str!("fixtures/schema-v2/source.sql"),
        target: include_str!("fixtures/schema-v2/target.sql"),
    },
];

impl Version {
    /// What such a relay does at each start.
    fn set_up(&self, source: Database, target: Database) {
        target.run(&[self.both, self.target].concat());
        source.run(&[self.both, self.source].concat());
    }

    fn in_step(&self) -> (Server, Database, Database) {
        let (server, source, target) = two_databases();
        source.run(ROWS);
        target.run(ROWS);
        self.set_up(source, target);
        (server, source, target)
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_old_pair_is_adopted_with_its_backlog_and_the_leases_of_a_killed_relay() {
    for version in VERSIONS {
        for backlog in [MORE_ROWS, "delete from documents", "truncate documents"] {
            let (_server, source, target) = version.in_step();
            source.run("select document_relay.renew('killed', 'its target', 3600, '{}')");
            source.run(backlog);
            let relay = relay::start(source, target, LONG_LEASE);
            target.wait_to_equal(source);
            source.run("insert into documents values (0, 'later')");
            target.wait_to_equal(source);
            source.wait_until("not exists (select from document_relay.changes)");
            let output = relay::stop(relay);
            assert!(!output.contains("waiting for"), "{output}");
            assert_refused(target, source, OVERWRITE, SWAPPED);
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_old_pair_is_refused_if_its_urls_are_swapped_also_after_a_crash() {
    for version in VERSIONS {
        let (mut server, source, target) = version.in_step();
        source.run(MORE_ROWS);
        assert_refused(target, source, &[], SWAPPED);
        server.crash();
        server.start();
        assert_refused(target, source, OVERWRITE, SWAPPED);
        relay::copy(source, target, &[]);
        assert_eq!(target.rows(), 1500);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_old_target_is_not_given_to_a_source_that_cannot_be_its_own() {
    for version in VERSIONS {
        let (server, source, target) = version.in_step();
        let other = server.create("other");
        other.run(&source.dump(&["--schema-only"]));
        assert_refused(other, target, &[], "it has 1000 row(s)");
        other.run("insert into documents values (1, 'a')");
        assert_refused(other, target, &[], "it has 1000 row(s)");
        other.run(&format!("drop schema document_relay cascade; truncate documents; {ROWS}"));
        assert_refused(other, target, &[], "it has 1000 row(s)");
        // Nor does an old source get a target that no relay has written.
        assert_refused(source, other, &[], "it has 1000 row(s)");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_old_pair_that_ran_both_ways_is_refused_until_one_side_is_chosen() {
    for version in VERSIONS {
        let (_server, source, target) = version.in_step();
        version.set_up(target, source);
        assert_refused(source, target, OVERWRITE, "drop schema document_relay cascade");
        assert_refused(target, source, OVERWRITE, "drop schema document_relay cascade");
        target.run("drop schema document_relay cascade");
        source.run(MORE_ROWS);
        relay::copy(source, target, OVERWRITE);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_old_target_loses_the_triggers_that_it_has_from_a_dump() {
    for version in VERSIONS {
        let (server, source, _) = version.in_step();
        let target = server.create("from_dump");
        target.run(&source.dump(&[]));
        version.set_up(source, target);
        source.run(MORE_ROWS);
        assert_refused(target, source, &[], SWAPPED);
        relay::copy(source, target, &[]);
        assert_records_no_changes(target);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_adoption_that_is_cut_short_between_the_databases_is_finished_by_the_next_start() {
    for version in VERSIONS {
        let (_server, source, target) = version.in_step();
        source.run("delete from documents where id > 10");
        let (before_source, source_by_proxy) = Proxy::before(source);
        let (before_target, target_by_proxy) = Proxy::before(target);
        before_source.hold("insert into document_relay.pair");
        let killed = relay::start(source_by_proxy, target_by_proxy, LONG_LEASE);
        before_source.wait_until_holding(1);
        before_target.hold("");
        before_source.release("insert into document_relay.pair");
        before_target.wait_until_holding(1);
        drop(killed);
        target.run(
            "select pg_terminate_backend(pid, 60000) from pg_stat_activity
             where application_name = 'relay'",
        );

        assert!(target.value::<bool>("select to_regclass('document_relay.pair') is null"));
        assert_refused(target, source, &[], SWAPPED);
        relay::copy(source, target, &[]);
        assert_eq!(target.rows(), 10);
    }
}
