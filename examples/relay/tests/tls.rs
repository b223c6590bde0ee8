//! TLS. Where psql can say what is right, it is given the same settings.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;
use test_support::process::{Process, eventually};

use crate::certificates::Certificates;
use crate::connecting::Variables;
use crate::relay;
use crate::server::{Database, PASSWORD, Server, output_of, tool, two_databases};

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Encrypted,
    Clear,
    Refused(&'static str),
}
use Outcome::{Clear, Encrypted, Refused};

/// The tests' own role comes in either way. The others are named for what they need.
const RULES: &str = "
    local all all password
    host all relay 127.0.0.1/32 password
    hostssl all encrypted 127.0.0.1/32 scram-sha-256
    hostnossl all clear 127.0.0.1/32 password
    hostssl all client 127.0.0.1/32 cert";

fn with_tls() -> (Server, Database, Database, Certificates) {
    let (mut server, source, target) = two_databases();
    let certificates = Certificates::new();
    for role in ["encrypted", "clear", "client"] {
        source.run(&format!("create role {role} superuser login password '{PASSWORD}'"));
    }
    server.restart_with(&[
        ("server.crt", &certificates.read("server.crt")),
        ("server.key", &certificates.read("server.key")),
        ("root.crt", &certificates.read("root.crt")),
        ("postgresql.auto.conf", "ssl = on\nssl_ca_file = 'root.crt'\nlog_connections = on"),
        ("pg_hba.conf", RULES),
    ]);
    (server, source, target, certificates)
}

/// Checks psql, and then the relay.
#[track_caller]
fn assert_outcome(pair: [Database; 2], options: &str, variables: Variables, outcome: Outcome) {
    let mut psql = tool("psql");
    psql.args(["-XAtwc", "select ssl from pg_stat_ssl where pid = pg_backend_pid()"]);
    psql.arg(format!("{}?{options}", pair[0].url())).envs(variables.iter().copied());
    match outcome {
        Refused(_) => assert!(!psql.output().unwrap().status.success()),
        _ => assert_eq!(output_of(&mut psql) == "t", outcome == Encrypted),
    }
    assert_relay(pair, options, variables, outcome);
}

#[track_caller]
fn assert_relay(pair: [Database; 2], options: &str, variables: Variables, outcome: Outcome) {
    let [source, target] = pair;
    let [from, to] = pair.map(|database| format!("{}?{options}", database.url()));
    let mut command = relay::command(&["--from", &from, "--to", &to]);
    command.envs(variables.iter().copied());
    if let Refused(why) = outcome {
        return relay::assert_fails(&mut command, why);
    }
    let sessions =
        "from pg_stat_ssl join pg_stat_activity using (pid) where application_name = 'relay'";
    source.wait_until(&format!("not exists (select {sessions})"));
    source.run("insert into documents select count(*), 'a' from documents");
    let relay = Process::start(&mut command);
    target.wait_to_equal(source);
    let kinds: Vec<bool> = source.value(&format!("select array_agg(distinct ssl) {sessions}"));
    assert_eq!(kinds, [outcome == Encrypted]);
    relay::stop(relay);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_that_has_tls_gets_it_unless_the_mode_says_otherwise() {
    let (server, source, target, _) = with_tls();
    let pair = [source, target];
    assert_outcome(pair, "", &[], Encrypted);
    assert_outcome(pair, "sslmode=prefer", &[], Encrypted);
    assert_outcome(pair, "", &[("PGSSLMODE", "require")], Encrypted);
    assert_outcome(pair, "ssl=true", &[("PGSSLMODE", "disable")], Encrypted);
    assert_outcome(pair, "sslmode=disable", &[("PGSSLMODE", "require")], Clear);
    assert_outcome(pair, "sslmode=allow", &[], Clear);
    let socket = format!("host={}", server.folder().display());
    assert_outcome(pair, &socket, &[("PGSSLMODE", "verify-full")], Clear);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_server_without_tls_is_refused_by_the_modes_that_need_it() {
    let (_server, source, target) = two_databases();
    let (pair, certificates) = ([source, target], Certificates::new());
    let root = certificates.path("root.crt");
    for mode in ["require", "verify-ca", "verify-full"] {
        let variables = [("PGSSLMODE", mode), ("PGSSLROOTCERT", &root)];
        assert_outcome(pair, "", &variables, Refused("server does not support TLS"));
    }
    assert_outcome(pair, "channel_binding=require", &[], Refused("channel binding"));
    assert_outcome(pair, "", &[], Clear);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn allow_and_prefer_take_the_other_way_if_the_server_insists() {
    let (_server, source, target, _) = with_tls();
    let pair = [source, target];
    assert_outcome(pair, "user=encrypted&sslmode=allow", &[], Encrypted);
    assert_outcome(pair, "user=encrypted&channel_binding=require", &[], Encrypted);
    assert_outcome(pair, "user=encrypted&sslmode=disable", &[], Refused("no encryption"));
    assert_outcome(pair, "user=clear", &[], Clear);
    assert_outcome(pair, "user=clear&sslmode=require", &[], Refused("SSL encryption"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_wrong_password_is_not_sent_again_in_clear() {
    let (server, source, target, _) = with_tls();
    assert_relay([source, target], "password=wrong", &[], Refused("password authentication"));
    assert_eq!(server.log().matches("FATAL:  password authentication").count(), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_certificate_and_its_name_are_checked_as_the_mode_says() {
    let (_server, source, target, certificates) = with_tls();
    let pair = [source, target];
    let (root, other) = (certificates.path("root.crt"), certificates.path("other.crt"));
    let (right, wrong) = ([("PGSSLROOTCERT", &*root)], [("PGSSLROOTCERT", &*other)]);
    let untrusted = Refused("certificate verify failed");
    assert_outcome(pair, "sslmode=verify-full", &right, Encrypted);
    assert_outcome(pair, "sslmode=verify-full", &[], Refused("needs a root certificate"));
    for mode in ["require", "verify-ca", "verify-full"] {
        assert_outcome(pair, &format!("sslmode={mode}"), &wrong, untrusted);
    }
    assert_outcome(pair, "sslmode=prefer", &wrong, Clear);

    let renamed = "host=elsewhere.invalid&hostaddr=127.0.0.1";
    assert_outcome(pair, &format!("{renamed}&sslmode=verify-ca"), &right, Encrypted);
    assert_outcome(pair, &format!("{renamed}&sslmode=verify-full"), &right, Refused("mismatch"));

    // The system's roots count only if they are asked for. psql 15 cannot ask.
    let system = [("SSL_CERT_FILE", &*root)];
    assert_outcome(pair, &format!("sslmode=verify-full&sslrootcert={other}"), &system, untrusted);
    assert_relay(pair, "sslrootcert=system", &system, Encrypted);
    assert_relay(pair, "sslrootcert=system", &[], untrusted);
    assert_relay(pair, "sslrootcert=system&sslmode=require", &system, Refused("needs sslmode"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_client_certificate_logs_in_from_a_setting_or_from_the_home_folder() {
    let (_server, source, target, certificates) = with_tls();
    let pair = [source, target];
    let (certificate, key) = (certificates.path("client.crt"), certificates.path("client.key"));
    let named = [("PGSSLCERT", &*certificate), ("PGSSLKEY", &*key)];
    assert_outcome(pair, "user=client", &[], Refused("requires a valid client certificate"));
    assert_outcome(pair, "user=client", &named, Encrypted);

    let home = TempDir::new().unwrap();
    let folder = home.path().join(".postgresql");
    fs::create_dir(&folder).unwrap();
    fs::copy(&certificate, folder.join("postgresql.crt")).unwrap();
    fs::copy(&key, folder.join("postgresql.key")).unwrap();
    fs::copy(certificates.path("root.crt"), folder.join("root.crt")).unwrap();
    let at_home = [("HOME", home.path().to_str().unwrap())];
    assert_outcome(pair, "user=client&sslmode=verify-full", &at_home, Encrypted);

    fs::write(folder.join("root.crl"), "").unwrap();
    assert_relay(pair, "user=client", &at_home, Refused("root.crl"));
    fs::set_permissions(&key, Permissions::from_mode(0o644)).unwrap();
    assert_outcome(pair, "user=client", &named, Refused("PGSSLKEY is a private key"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_limits_on_the_version_of_tls_hold() {
    let (mut server, source, target, _) = with_tls();
    let pair = [source, target];
    server.restart_with(&[(
        "postgresql.auto.conf",
        "ssl = on\nssl_max_protocol_version = 'TLSv1.2'",
    )]);
    let newest = [("PGSSLMINPROTOCOLVERSION", "TLSv1.3")];
    assert_outcome(pair, "sslmode=require", &newest, Refused("protocol version"));
    assert_outcome(pair, "sslmode=require&ssl_max_protocol_version=TLSv1.2", &[], Encrypted);
    server.restart_with(&[(
        "postgresql.auto.conf",
        "ssl = on\nssl_min_protocol_version = 'TLSv1.3'",
    )]);
    let older = "sslmode=require&ssl_max_protocol_version=TLSv1.2";
    assert_outcome(pair, older, &[], Refused("protocol version"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_slow_call_is_cancelled_and_a_crash_is_outlived_over_tls() {
    let (mut server, source, target, _) = with_tls();
    target.run(
        "create function dawdle() returns trigger language plpgsql as $$ begin
             perform pg_sleep(3600) where new.body = 'slow';
             return new;
         end $$;
         create trigger dawdle before insert on documents for each row execute function dawdle()",
    );
    source.run("insert into documents values (1, 'slow')");
    let mut command = relay::command(&["--from", &source.url(), "--to", &target.url()]);
    let relay = Process::start(command.args(["--lease", "4"]).env("PGSSLMODE", "require"));
    eventually("a cancel", || server.log().contains("due to user request").then_some(()));
    server.crash();
    server.start();
    source.run("update documents set body = 'quick'");
    target.wait_to_equal(source);
    relay::stop(relay);
}
