//! The pauses between a writer's attempts, and the deadline that ends them.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::storage::options::Options;

/// The pause, as a multiple of the time that the lost attempt took, grows up to this and then
/// shrinks again. A writer that has lost often thus tries more often than those that came after it.
const MAX_FACTOR: f64 = 8.0;
const MIN_FACTOR: f64 = 0.25;
const MAX_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Backoff<'a> {
    options: &'a Options,
    losses: u32,
    first_loss_ms: Option<i64>,
}

impl<'a> Backoff<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, losses: 0, first_loss_ms: None }
    }

    /// Pauses after an attempt that began at `started_ms` and lost for `reason`, or gives up.
    pub async fn lost(&mut self, started_ms: i64, reason: &str) -> Result<()> {
        let environment = &self.options.environment;
        let now_ms = environment.now_ms();
        let since = |ms: i64| Duration::from_millis(now_ms.saturating_sub(ms).max(0) as u64);
        self.losses += 1;
        if since(*self.first_loss_ms.get_or_insert(now_ms)) >= self.options.commit_deadline {
            return Err(Error::conflict(format!(
                "gave up after {} attempts, as {reason}; nothing was committed, so run it again",
                self.losses
            )));
        }
        tracing::debug!(losses = self.losses, reason, "lost a commit race");
        if self.losses > 1 {
            let retries = f64::from(self.losses - 1);
            let factor = retries.min((MAX_FACTOR.powi(3) / retries.powi(2)).max(MIN_FACTOR));
            let longest = since(started_ms).max(Duration::from_millis(1)).mul_f64(factor);
            let jitter = f64::from(environment.unique_id().as_u128() as u32) / f64::from(u32::MAX);
            environment.sleep(longest.min(MAX_PAUSE).mul_f64(jitter)).await;
        }
        Ok(())
    }
}
