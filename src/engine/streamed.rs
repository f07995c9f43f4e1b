//! A stream of batches as a DataFusion table.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::TableProvider;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::TryStreamExt;
use futures::stream::BoxStream;

use crate::error::Result;

/// A table of one partition, which calls `open` each time that it is read.
pub(crate) fn table(
    schema: SchemaRef,
    open: impl Fn() -> BoxStream<'static, Result<RecordBatch>> + Send + Sync + 'static,
) -> Result<Arc<dyn TableProvider>> {
    let partition = Arc::new(Partition { schema: schema.clone(), open });
    Ok(Arc::new(StreamingTable::try_new(schema, vec![partition])?))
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
