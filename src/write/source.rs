//! The rows that a write takes in.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt, TryFutureExt, TryStreamExt};
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::format::cast::Strings;
use crate::format::schema::Schema;
use crate::log::snapshot::Snapshot;
use crate::storage::task;

/// A stream of Arrow batches to write. It is read once.
///
/// A `RecordBatch` or a `Vec` of them converts into one.
pub struct Source {
    pub(crate) schema: Result<Schema>,
    pub(crate) batches: BoxStream<'static, Result<RecordBatch>>,
    pub(crate) strings: Strings,
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "it is for showing progress"))]
    pub(crate) rows: Option<u64>,
    pub(crate) query: Option<Query>,
    /// If the schema is a guess from the first rows of some text, this reads all of it and gives the
    /// rows again.
    pub(crate) thorough: Option<BoxFuture<'static, Result<Source>>>,
    pub(crate) tally: Arc<Tally>,
}

/// What a reader of files has found so far.
#[derive(Default)]
pub(crate) struct Tally {
    /// `None` unless it goes on past bad records.
    pub bad_records: Mutex<Option<u64>>,
    /// Rows have been asked for, and none has shown a guess at the schema to be wrong.
    pub schema_holds: AtomicBool,
}

/// The query that some rows are the result of.
#[derive(Clone)]
pub(crate) struct Query {
    /// What it read as the latest version of each table.
    pub snapshots: Vec<Snapshot>,
    /// Runs it again, with the given snapshot in place of its table's.
    pub run: Arc<dyn Fn(Snapshot) -> BoxFuture<'static, Result<Source>> + Send + Sync>,
}

impl Source {
    /// Takes batches from an asynchronous stream.
    pub fn from_stream<E: Into<Error>>(
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch, E>> + Send + 'static,
    ) -> Self {
        Self {
            schema: Schema::from_arrow(&schema),
            batches: batches.map(|b| b.map_err(Into::into)).boxed(),
            strings: Strings::Keep,
            rows: None,
            query: None,
            thorough: None,
            tally: Arc::default(),
        }
    }

    /// Takes batches from a reader, which runs on a thread of its own and may block.
    pub fn from_reader(reader: impl RecordBatchReader + Send + 'static) -> Self {
        let schema = reader.schema();
        let batches = stream::once(async move {
            task::iterate(task::Work::MayBlock, 2, move || Ok(reader.map(|batch| Ok(batch?))))
        });
        Self::from_stream(schema, batches.flatten())
    }

    #[cfg(feature = "files")]
    pub(crate) fn new(schema: Schema, batches: BoxStream<'static, Result<RecordBatch>>) -> Self {
        Self { schema: Ok(schema), batches, ..Self::from(Vec::new()) }
    }

    /// Reads as far as the first row, and puts it back.
    #[cfg(feature = "engine")]
    pub(crate) async fn is_empty(&mut self) -> Result<bool> {
        while let Some(first) = self.batches.try_next().await? {
            if first.num_rows() > 0 {
                let rest = std::mem::replace(&mut self.batches, stream::empty().boxed());
                self.batches = stream::iter([Ok(first)]).chain(rest).boxed();
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// For those who cannot start again if the schema turns out to be wrong.
    pub(crate) async fn certain(mut self) -> Result<Self> {
        match self.thorough.take() {
            Some(thorough) => thorough.await,
            None => Ok(self),
        }
    }

    /// The same with no column NOT NULL.
    #[cfg(feature = "engine")]
    pub(crate) fn relaxed(self) -> Self {
        Self { schema: self.schema.map(|schema| schema.relaxed()), ..self }
    }

    /// The number of rows, if it is known before they are read.
    #[cfg(feature = "cli")]
    pub(crate) fn row_count(&self) -> Option<u64> {
        self.rows
    }

    /// Calls `observe` with each batch's row count as it is taken, to show progress.
    pub fn on_rows(self, observe: impl Fn(usize) + Send + 'static) -> Self {
        let observe = Arc::new(Mutex::new(observe));
        let watch = move |source: Self| {
            let observe = observe.clone();
            Self {
                batches: source
                    .batches
                    .inspect_ok(move |batch| observe.lock()(batch.num_rows()))
                    .boxed(),
                ..source
            }
        };
        let mut source = watch(self);
        source.thorough = source.thorough.map(|thorough| thorough.map_ok(watch).boxed());
        source
    }
}

impl From<Vec<RecordBatch>> for Source {
    fn from(batches: Vec<RecordBatch>) -> Self {
        let schema =
            batches.first().map_or_else(|| Schema::default().to_arrow(), RecordBatch::schema);
        Self::from_stream(schema, stream::iter(batches).map(Ok::<_, Error>))
    }
}

impl From<RecordBatch> for Source {
    fn from(batch: RecordBatch) -> Self {
        vec![batch].into()
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("schema", &self.schema).finish_non_exhaustive()
    }
}
