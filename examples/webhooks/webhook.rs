//! The queue's key, and a batch of them to deliver.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// No webhook waits longer than this for its next attempt, whatever a server asks for.
pub const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

/// A key may be a whole message. The id keeps two equal events from being merged.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub id: u64,
    pub tenant: String,
    pub event: String,
    /// The path that it is posted to.
    pub endpoint: String,
}

impl Webhook {
    /// A failed payment is told before routine news.
    pub fn priority(&self) -> i32 {
        i32::from(self.event == "payment.failed")
    }
}

/// Sixty webhooks. A busy tenant's come first, and would bury the others' in a plain queue.
pub fn batch(first_id: u64) -> impl Iterator<Item = Webhook> {
    let tenants = [("megastore", 44), ("bakery", 8), ("florist", 8)]
        .into_iter()
        .flat_map(|(tenant, count)| std::iter::repeat_n(tenant, count));
    (0..).zip(tenants).map(move |(n, tenant)| Webhook {
        id: first_id.wrapping_add(n),
        tenant: tenant.to_owned(),
        event: match n % 13 {
            12 => "payment.failed",
            _ => "order.created",
        }
        .to_owned(),
        endpoint: match n % 20 {
            1 | 11 => "flaky",
            2 | 14 => "busy",
            5 => "removed",
            8 => "broken",
            _ => "healthy",
        }
        .to_owned(),
    })
}
