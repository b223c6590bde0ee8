//! A PostgreSQL server in a temporary folder, and a database in it.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use postgres::types::FromSqlOwned;
use postgres::{Client, NoTls};
use rustix::process::{Signal, geteuid};
use tempfile::TempDir;
use test_support::process::{Process, eventually};

pub const PASSWORD: &str = "hunter2";
pub const DOCUMENTS: &str = "create table documents (id bigint primary key, body text);";

pub struct Server {
    process: Option<Process>,
    port: u16,
    folder: TempDir,
}

impl Server {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("password"), PASSWORD).unwrap();
        if let Some((user, group)) = other_user() {
            for path in [folder.path(), &folder.path().join("password")] {
                chown(path, Some(user), Some(group)).unwrap();
            }
        }
        let mut server = Self { process: None, port: free_port(), folder };
        let settings =
            "-D data -U relay -A password --pwfile password -E UTF8 --no-locale --no-sync";
        output_of(server.command("initdb").args(settings.split(' ')));
        server.start();
        server
    }

    /// A second server, which starts from a backup of this one's files.
    pub fn copy(&self) -> Self {
        let mut copy = Self { process: None, port: free_port(), folder: TempDir::new().unwrap() };
        if let Some((user, group)) = other_user() {
            chown(copy.folder(), Some(user), Some(group)).unwrap();
        }
        let flags = ["-D", "data", "--checkpoint=fast", "--no-sync", "-d"];
        output_of(copy.command("pg_basebackup").args(flags).arg(self.database("postgres").url()));
        copy.start();
        copy
    }

    pub fn start(&mut self) {
        let mut postgres = self.command("postgres");
        postgres.args(["-D", "data", "-h", "127.0.0.1", "-F", "-k"]).arg(self.folder()).arg("-p");
        self.process = Some(Process::start(postgres.arg(self.port.to_string())));
        let url = self.database("postgres").url();
        eventually("the server to start", || Client::connect(&url, NoTls).ok());
    }

    /// It has the server's Unix socket.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Replaces files in its data folder, and starts it again.
    pub fn restart_with(&mut self, files: &[(&str, &str)]) {
        self.stop();
        for (name, contents) in files {
            let path = self.folder().join("data").join(name);
            fs::write(&path, contents).unwrap();
            fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
            if let Some((user, group)) = other_user() {
                chown(path, Some(user), Some(group)).unwrap();
            }
        }
        self.start();
    }

    pub fn stop(&mut self) {
        self.end_with(Signal::INT);
    }

    /// Ends it with no checkpoint, so that the next start is a crash recovery.
    pub fn crash(&mut self) {
        self.end_with(Signal::QUIT);
    }

    /// What it has logged since its last start.
    pub fn log(&self) -> String {
        self.process.as_ref().unwrap().output()
    }

    pub fn create(&self, name: &'static str) -> Database {
        self.database("postgres").run(&format!("create database {name}"));
        self.database(name)
    }

    /// Makes a role with no special rights, and two empty databases that it owns.
    pub fn create_for(&self, role: &str) -> (Database, Database) {
        let admin = self.database("postgres");
        admin.run(&format!("create role {role} login password '{PASSWORD}'"));
        for name in ["source", "target"] {
            admin.run(&format!("create database {name} owner {role}"));
        }
        (self.database("source"), self.database("target"))
    }

    pub fn database(&self, name: &'static str) -> Database {
        Database { port: self.port, name }
    }

    fn end_with(&mut self, signal: Signal) {
        if let Some(mut process) = self.process.take() {
            process.signal(signal);
            process.wait();
        }
    }

    fn command(&self, program: &str) -> Command {
        let mut command = tool(program);
        command.current_dir(&self.folder);
        if let Some((user, group)) = other_user() {
            command.uid(user).gid(group);
        }
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Unlike SIGKILL, this ends its other processes too, and frees its shared memory.
        self.crash();
    }
}

/// One of PostgreSQL's programs, with none of the user's settings.
pub fn tool(program: &str) -> Command {
    let programs = output_of(Command::new("pg_config").arg("--bindir"));
    let mut command = Command::new(Path::new(&programs).join(program));
    command.env_clear().env("HOME", "/dev/null");
    command
}

/// PostgreSQL refuses to run as root.
fn other_user() -> Option<(u32, u32)> {
    let id = |flag| output_of(Command::new("id").args([flag, "postgres"])).parse().unwrap();
    geteuid().is_root().then(|| (id("-u"), id("-g")))
}

/// It is below the ports that the system hands out, so no client takes it during a restart.
fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(15_000..32_000));
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[derive(Clone, Copy)]
pub struct Database {
    pub port: u16,
    pub name: &'static str,
}

impl Database {
    pub fn url(self) -> String {
        format!("postgres://relay:{PASSWORD}@127.0.0.1:{}/{}", self.port, self.name)
    }

    /// The URL for another role, which has the same password.
    pub fn url_for(self, role: &str) -> String {
        self.url().replacen("relay", role, 1)
    }

    pub fn rows(self) -> i64 {
        self.value("select count(*) from documents")
    }

    pub fn connect(self) -> Client {
        Client::connect(&self.url(), NoTls).unwrap()
    }

    #[track_caller]
    pub fn run(self, sql: &str) {
        self.connect().batch_execute(sql).unwrap();
    }

    #[track_caller]
    pub fn value<T: FromSqlOwned>(self, sql: &str) -> T {
        self.connect().query_one(sql, &[]).unwrap().get(0)
    }

    /// Its dump as SQL, without psql's own commands.
    pub fn dump(self, flags: &[&str]) -> String {
        let dump = output_of(tool("pg_dump").arg("--inserts").args(flags).arg(self.url()));
        dump.lines().filter(|line| !line.starts_with('\\')).collect::<Vec<_>>().join("\n")
    }

    /// Waits until an SQL condition is true. The tables that it names need not exist yet.
    #[track_caller]
    pub fn wait_until(self, condition: &str) {
        let (mut client, sql) = (self.connect(), format!("select where {condition}"));
        eventually(condition, || client.query_opt(&sql, &[]).ok().flatten());
    }

    /// Waits until `documents` is the same here as in `source`.
    #[track_caller]
    pub fn wait_to_equal(self, source: Self) {
        let digest = "(select md5(coalesce(string_agg(row(id, body)::text, '' order by id), ''))
                       from documents)";
        let wanted: String = source.value(&format!("select {digest}"));
        self.wait_until(&format!("{digest} = '{wanted}'"));
    }

    /// Waits until the relays hold these numbers of shards, largest first, such as "6,5,5".
    #[track_caller]
    pub fn wait_for_shares(self, shares: &str) {
        self.wait_until(&format!(
            "'{{{shares}}}' = array(
                select count(*) from document_relay.leases group by holder order by 1 desc)"
        ));
    }
}

/// A server with an empty `documents` in two databases: the source and the target.
pub fn two_databases() -> (Server, Database, Database) {
    let server = Server::new();
    let (source, target) = (server.create("source"), server.create("target"));
    source.run(DOCUMENTS);
    target.run(DOCUMENTS);
    (server, source, target)
}
