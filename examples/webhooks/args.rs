//! The command line.

use std::num::{NonZeroU8, NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

/// Deliver a batch of webhooks to a flaky local server, or what is left of the last batch.
#[derive(clap::Parser)]
pub struct Args {
    /// Where unfinished webhooks and dead letters are kept
    #[arg(long, value_name = "FILE", default_value = "target/webhooks.json")]
    pub state: PathBuf,
    /// Stop once N webhooks are delivered or dead-lettered; requests under way get 3 s to finish
    #[arg(long, value_name = "N")]
    pub stop_after: Option<NonZeroUsize>,
    /// Requests a second, over all tenants
    #[arg(long, value_name = "N", default_value = "100")]
    pub rate: NonZeroU32,
    /// Requests under way at once, over all tenants
    #[arg(long, value_name = "N", default_value = "4")]
    pub workers: NonZeroU8,
    /// Requests a second for one tenant, after a burst of 10
    #[arg(long, value_name = "N", default_value = "50")]
    pub tenant_rate: NonZeroU32,
    /// Requests under way at once for one tenant
    #[arg(long, value_name = "N", default_value = "2")]
    pub tenant_limit: NonZeroU8,
    /// Make the server never answer this tenant: megastore, bakery or florist
    #[arg(long, value_name = "TENANT")]
    pub hang: Option<String>,
    /// The Retry-After that the server sends
    #[arg(long, value_name = "SECONDS", default_value_t = 1)]
    pub retry_after: u64,
}
