//! URLs and `PG*` variables lead where they lead psql, or are refused by name.
//!
//! Every case names a port of this test, so none can reach a server on the default one.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;
use test_support::process::Process;

use crate::relay;
use crate::server::{Database, PASSWORD, Server, output_of, tool, two_databases};
use crate::starting::NOWHERE;

pub type Variables<'a> = &'a [(&'a str, &'a str)];

/// Checks that `to` leads both psql and the relay to `target`.
#[track_caller]
fn assert_reaches([source, target]: [Database; 2], to: &str, variables: Variables) {
    let mut psql = tool("psql");
    psql.args([to, "-XAtwc", "select current_database(), current_setting('port')"]);
    let place = output_of(psql.envs(variables.iter().copied()));
    assert_eq!(place, format!("{}|{}", target.name, target.port));

    source.run("insert into documents select count(*), 'a' from documents");
    let mut command = relay::command(&["--from", &source.url(), "--to", to]);
    let relay = Process::start(command.envs(variables.iter().copied()));
    target.wait_to_equal(source);
    relay::stop(relay);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn options_outrank_the_url_which_outranks_the_variables() {
    let (server, source, target) = two_databases();
    let (pair, port) = ([source, target], &*target.port.to_string());
    // Where a relay that ignored a setting would write.
    let other = Server::new();
    let decoys = [server.create("relay"), other.create("target")];
    let (login, other_port) = (format!("postgres://relay:{PASSWORD}"), decoys[1].port);

    assert_reaches(pair, &format!("{login}@127.0.0.1:{port}"), &[("PGDATABASE", "target")]);
    assert_reaches(pair, &format!("{login}@127.0.0.1/target"), &[("PGPORT", port)]);
    let all = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", port),
        ("PGDATABASE", "target"),
        ("PGUSER", "relay"),
        ("PGPASSWORD", PASSWORD),
    ];
    assert_reaches(pair, "postgresql://", &all);
    let wrong =
        [("PGHOST", "/dev/null"), ("PGPORT", &other_port.to_string()), ("PGDATABASE", "relay")];
    assert_reaches(pair, &target.url(), &wrong);

    assert_reaches(pair, &format!("{}?port={port}", decoys[1].url()), &[]);
    assert_reaches(pair, &format!("{}?dbname=target", decoys[0].url()), &[]);
    let other_socket = other.folder().to_str().unwrap().replace('/', "%2F");
    let moved = format!("{login}@{other_socket}:{other_port}/target?host=127.0.0.1&port={port}");
    assert_reaches(pair, &moved, &[]);
    let by_address = format!("{login}@elsewhere.invalid:{port}/target");
    assert_reaches(pair, &by_address, &[("PGHOSTADDR", "127.0.0.1")]);
    let socket = server.folder().display();
    assert_reaches(pair, &format!("{login}@/t%61rget?host={socket}&port={port}&"), &[]);
    let words = format!(r"hostaddr = 127.0.0.1 port={port} dbname='t\arget'  user=relay");
    assert_reaches(pair, &words, &[("PGPASSWORD", PASSWORD)]);
    for decoy in decoys {
        assert!(decoy.value::<bool>("select to_regclass('documents') is null"));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_host_that_is_silent_or_read_only_is_passed_over() {
    let (_server, source, target) = two_databases();
    let (pair, port) = ([source, target], target.port);
    let after = |first: u16| target.url().replace('@', &format!("@127.0.0.1:{first},"));

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let to = after(silent.local_addr().unwrap().port());
    assert_reaches(pair, &to, &[("PGCONNECT_TIMEOUT", "5")]);

    let other = Server::new();
    let read_only = other.create("target");
    read_only.run("alter database target set default_transaction_read_only = on");
    assert_reaches(pair, &after(read_only.port), &[("PGTARGETSESSIONATTRS", "read-write")]);
    let down = format!("{}?host=/dev/null,127.0.0.1&port={port}", target.url());
    assert_reaches(pair, &down, &[]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_password_comes_from_the_first_line_of_the_file_that_matches() {
    let (_server, source, target) = two_databases();
    let (pair, port) = ([source, target], target.port);
    target.run(r"create role odd superuser login password 'a:b\c@d'");
    let to = format!("postgres://odd@127.0.0.1:{port}/target");
    assert_reaches(pair, &format!("{to}?password=a:b%5Cc@d"), &[]);

    let home = TempDir::new().unwrap();
    let path = home.path().join(".pgpass");
    let lines = [
        "#*:*:*:*:wrong",
        "*:1:*:*:wrong",
        "*:*:source:*:wrong",
        r"\*:*:*:*:wrong",
        &format!(r"127.0.0.1:{port}:*:odd:a\:b\\c@d"),
        "*:*:*:*:wrong",
    ];
    fs::write(&path, lines.join("\r\n")).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
    let named = [("PGPASSFILE", path.to_str().unwrap())];
    assert_reaches(pair, &to, &named);
    assert_reaches(pair, &to, &[("HOME", home.path().to_str().unwrap())]);

    fs::set_permissions(&path, Permissions::from_mode(0o644)).unwrap();
    let mut relay =
        Process::start(relay::command(&["--from", &source.url(), "--to", &to]).envs(named));
    assert_eq!(relay.wait().code(), Some(1));
    assert!(relay.output().contains("PGPASSFILE is not used until its mode is 600"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_settings_of_a_session_reach_the_server() {
    let (_server, source, target) = two_databases();
    source.run("insert into documents values (1, 'a')");
    target.run(
        "create schema app;
         create table app.documents (id bigint primary key, body text, seen text default concat_ws(
             '|', current_setting('application_name'), current_setting('timezone'),
             current_setting('datestyle')))",
    );
    let mut command = relay::command(&["--from", &source.url(), "--to", &target.url()]);
    let _relay = Process::start(command.envs([
        ("PGOPTIONS", "-c search_path=app,public"),
        ("PGAPPNAME", "mine"),
        ("PGTZ", "Asia/Tokyo"),
        ("PGDATESTYLE", "SQL, DMY"),
    ]));
    target.wait_until("(select seen from app.documents) = 'mine|Asia/Tokyo|SQL, DMY'");
    assert_eq!(target.rows(), 0);
}

#[test]
fn a_setting_that_is_not_honoured_is_refused_by_name() {
    for (option, variable, value) in [
        ("service", "PGSERVICE", "shop"),
        ("require_auth", "PGREQUIREAUTH", "scram-sha-256"),
        ("requirepeer", "PGREQUIREPEER", "postgres"),
        ("requiressl", "PGREQUIRESSL", "1"),
        ("gssencmode", "PGGSSENCMODE", "require"),
        ("krbsrvname", "PGKRBSRVNAME", "postgres"),
        ("sslcrl", "PGSSLCRL", "revoked"),
        ("sslcrldir", "PGSSLCRLDIR", "revoked"),
        ("sslcertmode", "PGSSLCERTMODE", "require"),
        ("sslnegotiation", "PGSSLNEGOTIATION", "direct"),
        ("sslmode", "PGSSLMODE", "requir"),
        ("client_encoding", "PGCLIENTENCODING", "LATIN1"),
        ("target_session_attrs", "PGTARGETSESSIONATTRS", "standby"),
        ("min_protocol_version", "PGMINPROTOCOLVERSION", "3.2"),
        ("connect_timeout", "PGCONNECT_TIMEOUT", "soon"),
        ("passfile", "PGPASSFILE", "/dev/null/missing"),
    ] {
        let url = NOWHERE.replace(":hunter2", "");
        let with_option = format!("{url}?{option}={value}");
        let mut command = relay::command(&["--from", &url, "--to", &with_option]);
        relay::assert_fails(&mut command, &format!("option `{option}`"));
        let mut command = relay::command(&["--from", &url, "--to", &url]);
        relay::assert_fails(command.env(variable, value), variable);
    }
}
