//! Time and randomness, handed in so that a run can be replayed.

use std::fmt::Debug;
use std::time::Duration;

use futures::future::BoxFuture;
use uuid::Uuid;

/// Where lakebed gets the time, its pauses and its unique ids.
pub trait Environment: Debug + Send + Sync + 'static {
    /// Milliseconds since the epoch.
    fn now_ms(&self) -> i64;

    /// Waits, as a writer does before it tries a commit again.
    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()>;

    /// An id that no other writer of the table gets. Its bits also jitter the pauses.
    fn unique_id(&self) -> Uuid;
}

#[derive(Debug)]
pub(crate) struct System;

#[expect(clippy::disallowed_methods, reason = "this is the one way in for the real ones")]
impl Environment for System {
    fn now_ms(&self) -> i64 {
        chrono::Utc::now().timestamp_millis()
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(duration))
    }

    fn unique_id(&self) -> Uuid {
        Uuid::new_v4()
    }
}
