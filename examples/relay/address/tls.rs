//! Turns libpq's `ssl*` settings into a connector of the system's TLS library.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use native_tls::{Certificate, Identity, Protocol, TlsConnector, TlsConnectorBuilder};
use postgres_native_tls::MakeTlsConnector;

use super::settings::{Settings, usual_place};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: &[(&str, Mode)] = &[
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

const VERSIONS: &[(&str, (u8, Protocol))] = &[
    ("TLSv1", (0, Protocol::Tlsv10)),
    ("TLSv1.1", (1, Protocol::Tlsv11)),
    ("TLSv1.2", (2, Protocol::Tlsv12)),
    ("TLSv1.3", (3, Protocol::Tlsv13)),
];

/// `has_network` is false if all hosts are Unix sockets, over which libpq uses no TLS.
pub fn read(settings: &mut Settings, has_network: bool) -> Result<(Mode, MakeTlsConnector)> {
    let trusts_system = settings.is("sslrootcert", "system");
    let usual = if trusts_system { Mode::VerifyFull } else { Mode::Prefer };
    let mode = settings.choice("sslmode", MODES)?.unwrap_or(usual);
    // Anybody can get a certificate that the system trusts, so only its name proves anything.
    ensure!(
        mode == Mode::VerifyFull || !trusts_system,
        "sslrootcert=system needs sslmode=verify-full"
    );
    settings.only("sslnegotiation", &["postgres"])?;
    settings.only("sslcompression", &["0"])?;
    settings.only("sslcertmode", &["allow"])?;

    let oldest = settings.choice("ssl_min_protocol_version", VERSIONS)?;
    let oldest = oldest.unwrap_or((2, Protocol::Tlsv12));
    let newest = settings.choice("ssl_max_protocol_version", VERSIONS)?;
    ensure!(
        newest.is_none_or(|newest| oldest.0 <= newest.0),
        "ssl_max_protocol_version is below ssl_min_protocol_version"
    );
    let mut builder = TlsConnector::builder();
    builder
        .min_protocol_version(Some(oldest.1))
        .max_protocol_version(newest.map(|newest| newest.1))
        .use_sni(settings.choice("sslsni", &[("0", false), ("1", true)])?.unwrap_or(true))
        .danger_accept_invalid_hostnames(mode < Mode::VerifyFull);
    if mode == Mode::Disable || !has_network {
        settings.discard(&["sslrootcert", "sslcert", "sslkey"]);
    } else {
        if trusts_system {
            settings.discard(&["sslrootcert"]);
        } else {
            trust_roots(&mut builder, settings, mode)?;
        }
        identify(&mut builder, settings)?;
    }
    Ok((mode, MakeTlsConnector::new(builder.build().context("cannot set up TLS")?)))
}

/// As in libpq, a file of roots is used in every mode, and only two modes need one.
fn trust_roots(
    builder: &mut TlsConnectorBuilder,
    settings: &mut Settings,
    mode: Mode,
) -> Result<()> {
    let Some(file) = settings.file("sslrootcert", usual("root.crt"))? else {
        ensure!(
            mode < Mode::VerifyCa,
            "this sslmode needs a root certificate: set sslrootcert or PGSSLROOTCERT to a file, or \
             to `system`"
        );
        builder.danger_accept_invalid_certs(true);
        return Ok(());
    };
    if let Some(revoked) = usual("root.crl").filter(|path| path.exists()) {
        bail!("lists of revoked certificates are not supported, and {} is one", revoked.display());
    }
    let roots = Certificate::stack_from_pem(&file.bytes).ok().filter(|roots| !roots.is_empty());
    builder.disable_built_in_roots(true);
    for root in roots.with_context(|| format!("{} has no PEM certificate", file.origin))? {
        builder.add_root_certificate(root);
    }
    Ok(())
}

/// Sets the client's own certificate, if it has one.
fn identify(builder: &mut TlsConnectorBuilder, settings: &mut Settings) -> Result<()> {
    let Some(certificate) = settings.file("sslcert", usual("postgresql.crt"))? else {
        settings.discard(&["sslkey"]);
        return Ok(());
    };
    let key = settings.file("sslkey", usual("postgresql.key"))?;
    let key = key.with_context(|| format!("{} needs its key in sslkey", certificate.origin))?;
    ensure!(!key.is_exposed, "{} is a private key, so its mode must be 600", key.origin);
    let identity = Identity::from_pkcs8(&certificate.bytes, &key.bytes).with_context(|| {
        format!(
            "{} must be a PEM certificate, and {} a key with no password, as `openssl pkey` writes it",
            certificate.origin, key.origin
        )
    })?;
    builder.identity(identity);
    Ok(())
}

fn usual(file: &str) -> Option<PathBuf> {
    usual_place(&format!(".postgresql/{file}"), file)
}
