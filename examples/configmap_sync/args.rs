//! The command line.

use std::path::PathBuf;

use ureq::http::Uri;

/// Keep DIR/namespace/name/key in step with a cluster's ConfigMaps, until Ctrl-C or SIGTERM.
#[derive(clap::Parser)]
pub struct Args {
    /// Where `kubectl proxy` listens, such as http://127.0.0.1:8001
    #[arg(long, value_name = "URL", value_parser = plain_http)]
    pub server: String,
    /// Where the files go; it is created if it is missing
    #[arg(long)]
    pub dir: PathBuf,
    /// The loopback port for /metrics; 0 takes a free one. The address is printed
    #[arg(long, value_name = "PORT", default_value_t = 0)]
    pub metrics_port: u16,
    /// How long each watch lasts; one that is still open after 1.5 times as long counts as frozen
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    pub watch_time: u64,
}

fn plain_http(url: &str) -> Result<String, &'static str> {
    let url = url.trim().trim_end_matches('/');
    match url.parse::<Uri>() {
        Ok(uri) if uri.scheme_str() == Some("http") && uri.query().is_none() => Ok(url.to_owned()),
        _ => Err("expected the http:// address of `kubectl proxy`"),
    }
}
