//! Reads the change data feed.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;

use crate::engine::batches::Batches;
use crate::engine::change_feed::ChangeFeed;
use crate::error::{Error, Result};
use crate::log::{AsOf, Log};

/// Reads the rows that commits changed, in commit order. Made by
/// [`Table::changes`](crate::Table::changes).
///
/// Each row has the table's columns, then `_change_type` (`insert`, `delete`, `update_preimage` or
/// `update_postimage`), `_commit_version` and `_commit_timestamp`. Every version that is read must
/// have the property `delta.enableChangeDataFeed`.
///
/// ```
/// # use lakebed::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let directory = tempfile::tempdir()?;
/// # let table = Table::at(directory.path(), Options::default())?;
/// # let orders = FileReader::new(["examples/orders.csv"]).load().await?;
/// table.write(orders).property("delta.enableChangeDataFeed", "true").await?;
/// let deleted = table.delete("id = 1").await?;
/// let changes = table.changes(AsOf::Version(deleted.version)).collect().await?;
/// assert_eq!(changes[0].num_rows(), 1);
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "the changes are not read until they are streamed or collected"]
pub struct Changes {
    log: Arc<Log>,
    from: AsOf,
    to: AsOf,
    follow: Option<Duration>,
}

impl Changes {
    pub(crate) fn new(log: Arc<Log>, from: AsOf) -> Self {
        Self { log, from, to: AsOf::Latest, follow: None }
    }

    /// Ends with this version, or with the last one committed at or before this time.
    pub fn to(self, to: AsOf) -> Self {
        Self { to, ..self }
    }

    /// Makes the stream endless: it looks for new commits at this interval.
    pub fn follow(self, interval: Duration) -> Self {
        Self { follow: Some(interval), ..self }
    }

    /// Starts reading. No batch has rows of two commits.
    pub async fn stream(self) -> Result<Batches> {
        let Self { log, from, to, follow } = self;
        let open = async {
            if follow.is_some() && to != AsOf::Latest {
                return Err(Error::invalid("a feed cannot both have an end and be followed"));
            }
            ChangeFeed::open(log.clone(), log.snapshot(AsOf::Latest).await?, from, to).await
        };
        let feed = log.named(open.await)?;
        let layout = feed.layout();
        let rows = follow.map_or_else(|| feed.rows(), |interval| feed.clone().follow(interval));
        Ok(Batches::new(layout, rows).without_views())
    }

    /// Reads everything into memory.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        Self { follow: None, ..self }.stream().await?.collect().await
    }
}
