//! Sorts the rows of a write, spilling to temporary files when they outgrow memory.

use std::fmt;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::datasource::provider_as_source;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{LogicalPlanBuilder, ident};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::batches::Batches;
use super::session;
use crate::error::Result;
use crate::format::definition::Definition;
use crate::write::conform::{batch_bytes, conform, in_layout};
use crate::write::source::Source;

const DEFAULT_MEMORY_BYTES: usize = 512 << 20;

/// `source` in the order of the partition columns and then of `columns`, NULLs first.
pub(crate) async fn sorted(
    source: Source,
    definition: &Arc<Definition>,
    columns: &[String],
    memory_limit: Option<usize>,
) -> Result<Source> {
    let columns =
        definition.schema.require_all(columns).map_err(|error| error.context("cannot sort"))?;
    let schema = definition.schema.to_arrow();
    let layout = schema.clone();
    let memory_bytes = memory_limit.map_or(DEFAULT_MEMORY_BYTES, |limit| limit / 2);
    let cut = move |batch: RecordBatch| {
        stream::iter(copied_pieces(batch, memory_bytes / 64, layout.clone()))
    };
    let batches = conform(source, definition.clone()).map_ok(cut).try_flatten().boxed();
    let input = Arc::new(ReadOnce { schema: schema.clone(), batches: Mutex::new(Some(batches)) });
    let table = provider_as_source(Arc::new(StreamingTable::try_new(schema, vec![input])?));
    let keys = definition
        .partition_columns()
        .into_iter()
        .chain(columns)
        .map(|name| ident(name).sort(true, true));
    let plan = LogicalPlanBuilder::scan("source", table, None)?.sort(keys)?.build()?;
    let state = session::state(Some(memory_bytes))?;
    Ok(Batches::execute(&state, &plan).await?.into())
}

/// The sorter counts a slice as the whole of its buffers, and needs room for several batches.
fn copied_pieces(
    batch: RecordBatch,
    piece_bytes: usize,
    schema: SchemaRef,
) -> impl Iterator<Item = Result<RecordBatch>> {
    let rows = batch.num_rows();
    let piece_rows = rows.div_ceil(batch_bytes(&batch).div_ceil(piece_bytes.max(1)).max(1));
    (0..rows).step_by(piece_rows).map(move |start| {
        let positions =
            UInt32Array::from_iter_values(start as u32..rows.min(start + piece_rows) as u32);
        in_layout(&take_record_batch(&batch, &positions)?, &schema)
    })
}

struct ReadOnce {
    schema: SchemaRef,
    batches: Mutex<Option<BoxStream<'static, Result<RecordBatch>>>>,
}

impl fmt::Debug for ReadOnce {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ReadOnce")
    }
}

impl PartitionStream for ReadOnce {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let batches = self.batches.lock().take().expect("a sort reads its input once");
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches.err_into()))
    }
}
