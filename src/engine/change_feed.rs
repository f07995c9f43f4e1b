//! The rows of the change data feed, in commit order.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::file_scan::FileScan;
use super::layout::engine_schema;
use super::streamed;
use crate::error::{Error, Result};
use crate::format::change_data::{self, CHANGE_TYPE, COMMIT_TIMESTAMP, COMMIT_VERSION};
use crate::format::definition::Definition;
use crate::format::schema::{DataType, Field, Schema};
use crate::log::changes::{ChangeRange, CommitChanges};
use crate::log::snapshot::Snapshot;
use crate::log::{AsOf, Log};

type Rows = BoxStream<'static, Result<RecordBatch>>;

pub(crate) const DIRECTORY: &str = "_change_data/";
pub(crate) const INSERT: &str = "insert";
pub(crate) const DELETE: &str = "delete";
pub(crate) const PREIMAGE: &str = "update_preimage";
pub(crate) const POSTIMAGE: &str = "update_postimage";

/// The table as its change files hold it, with [`CHANGE_TYPE`] as the last column.
pub(crate) fn stored_definition(table: &Definition) -> Result<Definition> {
    change_data::check_names(&table.schema)?;
    Ok(Definition {
        stats_leaves: Vec::new(),
        ..table.with_hidden([Field::new(CHANGE_TYPE, DataType::String)])
    })
}

#[derive(Clone)]
pub(crate) struct ChangeFeed {
    pub schema: Schema,
    range: Arc<ChangeRange>,
    /// Of the change files.
    stored: Arc<Definition>,
}

impl ChangeFeed {
    pub async fn open(log: Arc<Log>, latest: Snapshot, from: AsOf, to: AsOf) -> Result<Self> {
        let range = ChangeRange::open(log, latest, from, to).await?;
        let stored = Arc::new(stored_definition(&range.definition)?);
        let mut schema = stored.schema.clone();
        schema.fields.extend([
            Field::new(COMMIT_VERSION, DataType::Long),
            Field::new(COMMIT_TIMESTAMP, DataType::Timestamp),
        ]);
        Ok(Self { schema, range: Arc::new(range), stored })
    }

    pub fn layout(&self) -> SchemaRef {
        engine_schema(&self.schema.fields)
    }

    pub fn into_table(self) -> Result<Arc<dyn TableProvider>> {
        streamed::table(self.layout(), move || self.rows())
    }

    pub fn rows(&self) -> Rows {
        let (feed, name) = (self.clone(), self.range.last.storage().name.clone());
        let of_commit = move |index| {
            let feed = feed.clone();
            async move { feed.rows_of(feed.range.changes_of(index).await?).await }
        };
        let commits = stream::iter(0..self.range.commits.len()).then(of_commit);
        commits.try_flatten().map_err(move |error| error.in_table(&name)).boxed()
    }

    /// The rows, and then those of each new commit, which it looks for every `interval`.
    pub fn follow(self, interval: Duration) -> Rows {
        let rows = self.rows();
        let wait = move |mut feed: Self| async move {
            let range = Arc::make_mut(&mut feed.range);
            let storage = range.last.storage().clone();
            loop {
                range.advance().await.map_err(|error| error.in_table(&storage.name))?;
                if !range.commits.is_empty() {
                    return Ok::<_, Error>(Some((feed.rows(), feed)));
                }
                storage.options.environment.sleep(interval).await;
            }
        };
        rows.chain(stream::try_unfold(self, wait).try_flatten()).boxed()
    }

    async fn rows_of(&self, changes: CommitChanges) -> Result<Rows> {
        let CommitChanges { version, timestamp, change_files, rows } = changes;
        let (storage, table) = (self.range.last.storage(), &self.range.definition);
        let mut parts = Vec::new();
        for (files, definition, change_type) in [
            (change_files, &self.stored, None),
            (rows.deleted, table, Some(DELETE)),
            (rows.inserted, table, Some(INSERT)),
        ] {
            if files.is_empty() {
                continue;
            }
            let (layout, scan) =
                (self.layout(), FileScan::of_all_columns(storage, definition, files));
            let label = move |batch: RecordBatch| {
                let rows = batch.num_rows();
                let mut columns = batch.columns().to_vec();
                columns.extend(change_type.map(|name| {
                    Arc::new(StringViewArray::from_iter_values(vec![name; rows])) as ArrayRef
                }));
                columns.push(Arc::new(Int64Array::from_value(version as i64, rows)));
                let time =
                    TimestampMicrosecondArray::from_value(timestamp.timestamp_micros(), rows);
                columns.push(Arc::new(time.with_data_type(DataType::Timestamp.to_arrow())));
                Ok(RecordBatch::try_new(layout.clone(), columns)?)
            };
            parts.push(scan.in_order().await?.map(move |batch| label(batch?)));
        }
        Ok(stream::iter(parts).flatten().boxed())
    }
}
