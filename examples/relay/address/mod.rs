//! Where a database is, and how to log in. A URL and the `PG*` variables mean what they do to psql.

mod login;
mod password_file;
mod settings;
mod tls;
mod url;

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use postgres_native_tls::MakeTlsConnector;
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, TargetSessionAttrs};

use password_file::PasswordFile;
use settings::Settings;
use tls::Mode;

/// How long either end waits for a peer that the network has cut off.
pub const NETWORK_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Address {
    /// The first one that answers is used.
    servers: Vec<Server>,
    is_shuffled: bool,
    /// For each try to log in.
    time_limit: Duration,
    /// What all servers share.
    config: Config,
    mode: Mode,
    pub tls: MakeTlsConnector,
}

struct Server {
    /// A name, an IP address, or the folder of a Unix socket.
    host: String,
    /// If this is given, the name is not looked up.
    ip: Option<IpAddr>,
    port: u16,
    password: Option<String>,
}

impl Server {
    fn is_socket(&self) -> bool {
        self.ip.is_none() && self.host.starts_with('/')
    }
}

impl Address {
    /// No error holds a password.
    pub fn parse(url: &str) -> Result<Self> {
        let mut settings = Settings::read(url)?;
        // A service gives other settings, so those must not be judged without it.
        settings.refuse("service")?;
        let user = match settings.text("user") {
            Some(user) => user,
            None => whoami::username().context("it names no user")?,
        };
        let database = settings.text("dbname").unwrap_or_else(|| user.clone());
        // After this slip the name may hold the password, and servers print names.
        ensure!(
            !user.contains('=') && !database.contains('='),
            "an option is in the place of a name"
        );

        let mut servers = servers(&mut settings)?;
        let password = settings.text("password");
        let file = if password.is_some() {
            settings.discard(&["passfile"]);
            PasswordFile::default()
        } else {
            PasswordFile::read(&mut settings)?
        };
        for server in &mut servers {
            let from_file = || file.find(&server.host, server.port, &database, &user);
            server.password = password.clone().or_else(from_file);
        }

        let mut config = Config::new();
        config.user(user).dbname(database);
        describe_session(&mut config, &mut settings)?;
        watch_network(&mut config, &mut settings)?;
        let (mode, tls) = tls::read(&mut settings, !servers.iter().all(Server::is_socket))?;
        let order = [("disable", false), ("random", true)];
        let is_shuffled = settings.choice("load_balance_hosts", &order)?.unwrap_or(false);
        let time_limit = match settings.number::<i64>("connect_timeout")? {
            Some(..=0) => Duration::MAX,
            Some(seconds) => Duration::from_secs(seconds.unsigned_abs()),
            None => NETWORK_TIMEOUT,
        };
        settings.finish()?;
        Ok(Self { servers, is_shuffled, time_limit, config, mode, tls })
    }
}

fn servers(settings: &mut Settings) -> Result<Vec<Server>> {
    let hosts: Vec<Option<String>> = settings.list("host")?;
    let ips: Vec<Option<IpAddr>> = settings.list("hostaddr")?;
    let ports: Vec<Option<u16>> = settings.list("port")?;
    let count = hosts.len().max(ips.len()).max(1);
    let fits = |length| length == 0 || length == count;
    ensure!(fits(hosts.len()) && fits(ips.len()), "give one hostaddr for each host");
    ensure!(fits(ports.len()) || ports.len() == 1, "give one port, or one for each host");

    let server = |index| {
        let ip: Option<IpAddr> = ips.get(index).copied().flatten();
        let host = hosts.get(index).cloned().flatten().or(ip.map(|ip| ip.to_string()));
        // psql's default is a folder that was chosen when it was built.
        let host = host.context("it names no host; give one, or set PGHOST")?;
        ensure!(!host.starts_with('@'), "a host that is an abstract socket is not supported");
        let port = ports.get(index).or(ports.first()).copied().flatten().unwrap_or(5432);
        Ok(Server { host, ip, port, password: None })
    };
    (0..count).map(server).collect()
}

fn describe_session(config: &mut Config, settings: &mut Settings) -> Result<()> {
    let names = [settings.text("application_name"), settings.text("fallback_application_name")];
    config.application_name(names.iter().flatten().next().map_or("relay", String::as_str));

    let mut options = Vec::from_iter(settings.text("options"));
    for (variable, name) in [("PGDATESTYLE", "datestyle"), ("PGGEQO", "geqo"), ("PGTZ", "timezone")]
    {
        if let Some(value) =
            settings.text(variable).filter(|it| !it.eq_ignore_ascii_case("default"))
        {
            options.push(format!("-c {name}={}", value.replace('\\', r"\\").replace(' ', r"\ ")));
        }
    }
    if !options.is_empty() {
        config.options(options.join(" "));
    }

    let kinds = [("any", TargetSessionAttrs::Any), ("read-write", TargetSessionAttrs::ReadWrite)];
    if let Some(kind) = settings.choice("target_session_attrs", &kinds)? {
        config.target_session_attrs(kind);
    }
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = settings.choice("channel_binding", &bindings)? {
        config.channel_binding(binding);
    }
    settings.only("client_encoding", &["UTF8", "UTF-8", "auto"])?;
    settings.only("gssencmode", &["disable", "prefer"])
}

/// Unlike libpq's, the defaults notice a dead peer within seconds. Zero asks for the system's own.
fn watch_network(config: &mut Config, settings: &mut Settings) -> Result<()> {
    let mut number = |name, usual: u32| {
        anyhow::Ok(Some(settings.number(name)?.unwrap_or(usual)).filter(|number| *number > 0))
    };
    let timeout = NETWORK_TIMEOUT.as_secs() as u32;
    config.keepalives(number("keepalives", 1)?.is_some());
    if let Some(seconds) = number("keepalives_idle", timeout / 2)? {
        config.keepalives_idle(Duration::from_secs(seconds.into()));
    }
    if let Some(seconds) = number("keepalives_interval", 1)? {
        config.keepalives_interval(Duration::from_secs(seconds.into()));
    }
    if let Some(count) = number("keepalives_count", 0)? {
        config.keepalives_retries(count);
    }
    if let Some(milliseconds) = number("tcp_user_timeout", timeout * 1000)? {
        config.tcp_user_timeout(Duration::from_millis(milliseconds.into()));
    }
    Ok(())
}
