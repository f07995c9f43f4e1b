//! A stream of batches as a DataFusion table.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::layout::{engine_schema, to_engine};
use crate::error::{Error, Result};
use crate::format::cast::Strings;
use crate::format::schema::Schema;
use crate::write::source::Source;

/// A table of one partition, which calls `open` each time that it is read.
pub(crate) fn table(
    schema: SchemaRef,
    open: impl Fn() -> BoxStream<'static, Result<RecordBatch>> + Send + Sync + 'static,
) -> Result<Arc<dyn TableProvider>> {
    let partition = Arc::new(Partition { schema: schema.clone(), open });
    Ok(Arc::new(StreamingTable::try_new(schema, vec![partition])?))
}

/// The same for rows in any layout, which become `columns` by position.
pub(crate) fn of_sources<F: Future<Output = Result<Source>> + Send + 'static>(
    columns: Schema,
    open: impl Fn() -> F + Send + Sync + 'static,
) -> Result<Arc<dyn TableProvider>> {
    let (layout, open) = (engine_schema(&columns.fields), Arc::new(open));
    table(layout.clone(), move || {
        let (columns, layout, open) = (columns.clone(), layout.clone(), open.clone());
        let rows = stream::once(async move { open().await.map(|source| source.batches) });
        rows.try_flatten().map(move |batch| in_engine_layout(&batch?, &columns, &layout)).boxed()
    })
}

/// `batch` as `columns`, by position.
pub(crate) fn in_engine_layout(
    batch: &RecordBatch,
    columns: &Schema,
    layout: &SchemaRef,
) -> Result<RecordBatch> {
    if batch.num_columns() != columns.fields.len() {
        return Err(Error::invalid(format!(
            "the rows have {} columns, but their schema is ({columns})",
            batch.num_columns()
        )));
    }
    let column = |(values, field)| {
        to_engine(values, field, Strings::Keep).map_err(|rejection| rejection.error)
    };
    let values = batch.columns().iter().zip(&columns.fields).map(column).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new_with_options(
        layout.clone(),
        values,
        &RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    )?)
}

struct Partition<F> {
    schema: SchemaRef,
    open: F,
}

impl<F> fmt::Debug for Partition<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Partition")
    }
}

impl<F: Fn() -> BoxStream<'static, Result<RecordBatch>> + Send + Sync> PartitionStream
    for Partition<F>
{
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), (self.open)().err_into()))
    }
}
