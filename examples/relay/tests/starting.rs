//! Arguments, databases that cannot be used, and the first start.

use rustix::process::Signal;
use test_support::process::Process;

use crate::relay::{self, LONG_LEASE, SHORT_LEASE};
use crate::server::{DOCUMENTS, PASSWORD, Server, two_databases};

/// No server can be behind this socket.
pub const NOWHERE: &str = "postgres://relay:hunter2@%2Fdev%2Fnull/documents";

#[track_caller]
pub fn assert_refused(from: &str, to: &str, why: &str) {
    relay::assert_fails(&mut relay::command(&["--from", from, "--to", to]), why);
}

#[test]
fn a_bad_url_is_one_line_without_the_password() {
    for (url, why) in [
        ("postgres://me:hunter2@%2Fdev%2Fnull:port/db", "invalid value for option `port`"),
        ("postgres://me:hunter2/db", "invalid value for option `port`"),
        ("postgress://me:hunter2@%2Fdev%2Fnull/db?a=b", "expected postgres://"),
        ("postgres://me@%2Fdev%2Fnull/db?hunter2=", "expected postgres://"),
        ("postgres://me@%2Fdev%2Fnull/db?password=a&secret=", "expected postgres://"),
        ("postgres://me@%2Fdev%2Fnull/db?sslmod=require", "unknown option `sslmod`"),
        (
            "postgres://me:a@%2Fdev%2Fnull/hunter2@%2Fdev%2Fnull/db",
            "in a name or password, write @",
        ),
        ("postgres://me@%2Fdev%2Fnull/db&password=hunter2", "an option is in the place of a name"),
        ("postgres://me:hunter2@%2Fdev%2Fnull/db?sslmode=", "option `sslmode` must be one of"),
        ("postgres://me:hunter2@%2Fdev%2Fnull/db?port=1,2", "give one port, or one for each host"),
        ("host=/dev/null ssl_max_protocol_version=TLSv1.1", "ssl_max_protocol_version is below"),
        ("postgres://me:hunter2@[::1/db", "write an IPv6 host as"),
        ("host=/dev/null password='hunter2", "a quote is not closed"),
        ("postgres://me:hunter2@/db", "it names no host"),
        ("", "it is empty"),
    ] {
        assert_refused(url, NOWHERE, &format!("cannot use --from: {why}"));
        assert_refused(NOWHERE, url, &format!("cannot use --to: {why}"));
    }
}

#[test]
fn a_wrong_argument_is_named_but_a_url_is_not_printed() {
    for (arguments, why) in [
        (&[NOWHERE][..], "unexpected argument"),
        (&["--lease", NOWHERE], "--lease"),
        (&["--lease", "0"], "1..=3600"),
        (&["--catch-up", "0"], "1..=604800"),
        (&["--batch", "501"], "1..=500"),
        (&["--form", NOWHERE], "'--form'"),
    ] {
        let mut command = relay::command(&["--from", NOWHERE, "--to", NOWHERE]);
        let mut relay = Process::start(command.args(arguments));
        assert_eq!(relay.wait().code(), Some(2));
        let output = relay.output();
        assert!(output.contains(why) && !output.contains(PASSWORD), "{output}");
    }
}

#[test]
fn a_stop_before_the_databases_answer_is_a_failure() {
    let mut relay = Process::start(&mut relay::command(&["--from", NOWHERE, "--to", NOWHERE]));
    relay.line_after("waiting for the source: error connecting to server");
    relay.signal(Signal::INT);
    assert_eq!(relay.wait().code(), Some(1));
    assert!(relay.output().contains("stopped before both databases were ready"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_cannot_be_used_is_refused_and_neither_is_touched() {
    let (server, source, target) = two_databases();
    let (from, to) = (source.url(), target.url());
    assert_refused(&from, &format!("{from}?application_name=other"), "the same database");
    assert_refused(&from, &to.replace(PASSWORD, "hunter22"), "the target: password authentication");
    assert_refused(&from.replace(":hunter2", ""), &to, "password missing");
    assert_refused(&server.database("typo").url(), &to, "the source: database \"typo\" does not");

    target.run("alter table documents drop constraint documents_pkey");
    relay::assert_refused_harmlessly(source, target, &[], "the target: there is no unique");
    target.run("alter table documents alter id type integer");
    let why = "the target: the table documents needs the columns";
    relay::assert_refused_harmlessly(source, target, &[], why);

    target.run("drop table documents");
    source.run("alter table documents rename to papers; create view documents as table papers");
    relay::assert_refused_harmlessly(source, target, &[], "the source: \"documents\" is a view");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn relays_that_start_together_create_what_is_missing_and_share_the_shards() {
    let server = Server::new();
    let (source, target) = (server.create("source"), server.create("target"));
    source.run(DOCUMENTS);
    let mut relays: Vec<_> = (0..5).map(|_| relay::start(source, target, LONG_LEASE)).collect();
    source.wait_for_shares("4,3,3,3,3");
    source.run("insert into documents select n, 'a' from generate_series(1, 100) n");
    target.wait_to_equal(source);

    // A relay that is stopped gives its shards back.
    relay::stop(relays.remove(0));
    source.wait_for_shares("4,4,4,4");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_is_down_is_waited_for() {
    let (mut server, source, target) = two_databases();
    source.run("insert into documents values (1, 'a')");
    server.stop();
    // Also: spaces around a URL, and the password from the environment.
    let [from, to] =
        [source, target].map(|it| format!(" {}\r\n", it.url().replace(":hunter2", "")));
    let mut command = relay::command(&["--from", &from, "--to", &to]);
    let relay = Process::start(command.env("PGPASSWORD", PASSWORD));
    relay.line_after("waiting for the source");
    server.start();
    target.wait_to_equal(source);
    relay::stop(relay);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_relay_with_a_copy_of_the_targets_files_waits_for_the_first_to_end() {
    let servers = [Server::new(), Server::new()];
    let (source, target) = (servers[0].create("source"), servers[1].create("target"));
    source.run(DOCUMENTS);
    let first = relay::start(source, target, LONG_LEASE);
    source.wait_for_shares("16");
    let copy = servers[1].copy();
    let other = copy.database("target");
    let second = relay::start(source, other, SHORT_LEASE);
    second.line_after("waiting for relays that write to another copy of the target");
    source.run("insert into documents select n, 'a' from generate_series(1, 100) n");
    target.wait_to_equal(source);
    assert_eq!(other.rows(), 0);

    relay::stop(first);
    other.wait_to_equal(source);
}
