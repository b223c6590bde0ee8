//! What `webhooks` and `configmap_sync` need, like any service. Nothing here uses `requeue`.

pub mod http;
pub mod process;
