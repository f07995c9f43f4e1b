//! Sorts the rows of a write, spilling to temporary files when they outgrow memory.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;

use datafusion::datasource::provider_as_source;

use datafusion::logical_expr::{LogicalPlanBuilder, ident};

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::batches::Batches;
use super::{session, streamed};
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
    let keys = [definition.partition_columns(), columns].concat();
    let batches = conform(source, definition.clone());
    Ok(sort(definition.schema.to_arrow(), batches, &keys, memory_limit).await?.into())
}

/// `batches` in the layout of `schema`, and in the order of the columns `keys`.
pub(crate) async fn sort(
    schema: SchemaRef,
    batches: BoxStream<'static, Result<RecordBatch>>,
    keys: &[String],
    memory_limit: Option<usize>,
) -> Result<Batches> {
    let layout = schema.clone();
    let memory_bytes = memory_limit.map_or(DEFAULT_MEMORY_BYTES, |limit| limit / 2);
    let cut = move |batch: RecordBatch| {
        stream::iter(copied_pieces(batch, memory_bytes / 64, layout.clone()))
    };
    let batches = Mutex::new(Some(batches.map_ok(cut).try_flatten().boxed()));
    let table = streamed::table(schema, move || batches.lock().take().expect("a sort reads once"))?;
    let keys = keys.iter().map(|name| ident(name).sort(true, true));
    let plan = LogicalPlanBuilder::scan("source", provider_as_source(table), None)?.sort(keys)?;
    Batches::execute(&session::state(Some(memory_bytes))?, &plan.build()?).await
}

/// The sorter counts a slice as the whole of its buffers, and needs room for several batches.
pub(crate) fn copied_pieces(
    batch: RecordBatch,
    piece_bytes: usize,
    schema: SchemaRef,
) -> impl Iterator<Item = Result<RecordBatch>> {
    let rows = batch.num_rows();
    let piece_rows = rows.div_ceil(batch_bytes(&batch).div_ceil(piece_bytes.max(1)).max(1));
    (0..rows).step_by(piece_rows.max(1)).map(move |start| {
        let positions =
            UInt32Array::from_iter_values(start as u32..rows.min(start + piece_rows) as u32);
        in_layout(&take_record_batch(&batch, &positions)?, &schema)
    })
}
