//! A merge's source, read once and kept, since the merge may have to run again.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::engine::layout::{engine_schema, to_engine};
use crate::engine::sort::copied_pieces;
use crate::error::Result;
use crate::format::cast::{Strings, describe_row};
use crate::format::schema::Schema;
use crate::ops::change::source_chunk::SourceChunk;
use crate::ops::change::spool::{Held, Spool, compact, memory_share};
use crate::storage::options::Options;
use crate::storage::task;
use crate::write::conform::{batch_bytes, match_columns};

/// What the join's hash table and the merge's own marks take for each row.
const JOIN_BYTES_PER_ROW: usize = 64;

pub(super) type Rows = BoxStream<'static, Result<RecordBatch>>;

/// `batches`, converted without loss to `columns`, in the engine's layout.
pub(super) fn converted(batches: Rows, columns: &Schema, strings: Strings) -> Rows {
    let (layout, columns, mut rows_seen) =
        (engine_schema(&columns.fields), Arc::new(columns.clone()), 0);
    let convert = move |batch: RecordBatch| {
        let (layout, columns, first_row) = (layout.clone(), columns.clone(), rows_seen);
        rows_seen += batch.num_rows();
        task::compute(move || {
            let place = |row| {
                format!("row {} of the source ({})", first_row + row + 1, describe_row(&batch, row))
            };
            let arrays = columns.fields.iter().zip(match_columns(&batch, &columns)?).map(
                |(field, array)| {
                    let absent = || Arc::new(arrow::array::NullArray::new(batch.num_rows())) as _;
                    to_engine(&array.unwrap_or_else(absent), field, strings)
                        .map_err(|fault| fault.located(place))
                },
            );
            Ok(RecordBatch::try_new(layout, arrays.collect::<Result<_>>()?)?)
        })
    };
    let filled = batches.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
    filled.map_ok(convert).try_buffered(task::cores()).boxed()
}

/// `batches` in pieces that each own their memory, so that a few of them stay within the limit.
pub(super) fn in_pieces(batches: Rows, options: &Options) -> Rows {
    if options.memory_limit.is_none() {
        return batches;
    }
    let piece_bytes = memory_share(options, 128);
    let cut = move |batch: RecordBatch| {
        let layout = batch.schema();
        stream::iter(copied_pieces(batch, piece_bytes, layout).map(|piece| compact(&piece?)))
    };
    batches.map_ok(cut).try_flatten().boxed()
}

pub(super) struct SourceRows {
    pub columns: Arc<Schema>,
    strings: Strings,
    /// The batches of each chunk, after the number of rows before it. There is at least one chunk.
    chunks: Vec<(u64, Vec<Held>)>,
    /// Whether the rows are as the source gave them, so that their numbers mean something.
    is_as_given: bool,
    pub len: u64,
}

impl SourceRows {
    /// Keeps `batches`, which are in the engine's layout of `columns`. A chunk has whole batches.
    pub async fn keep(
        mut batches: Rows,
        (columns, strings): (Schema, Strings),
        is_as_given: bool,
        options: &Options,
    ) -> Result<Self> {
        let budget_bytes = memory_share(options, 8);
        let (mut spool, mut chunks, mut chunk) =
            (Spool::new(budget_bytes), Vec::new(), (0, Vec::new()));
        let (mut len, mut chunk_bytes) = (0, 0);
        while let Some(batch) = batches.try_next().await? {
            let bytes = batch_bytes(&batch) + batch.num_rows() * JOIN_BYTES_PER_ROW;
            if chunk_bytes > 0 && chunk_bytes + bytes > budget_bytes {
                // Each chunk is loaded in its turn, so none may stay in memory beside it.
                spool.spill_from_now_on(&mut chunk.1)?;
                chunks.push(std::mem::replace(&mut chunk, (len, Vec::new())));
                chunk_bytes = 0;
            }
            chunk_bytes += bytes;
            len += batch.num_rows() as u64;
            chunk.1.push(spool.hold(batch)?);
        }
        chunks.push(chunk);
        Ok(Self { columns: Arc::new(columns), strings, chunks, is_as_given, len })
    }

    pub fn is_chunked(&self) -> bool {
        self.chunks.len() > 1
    }

    /// Loads one chunk at a time.
    pub fn chunks(&self) -> impl Iterator<Item = Result<SourceChunk>> {
        self.chunks.iter().map(|(first_row, batches)| {
            let batches = batches.iter().map(Held::load).collect::<Result<_>>()?;
            SourceChunk::new(
                self.columns.clone(),
                self.strings,
                batches,
                self.is_as_given.then_some(*first_row),
            )
        })
    }

    /// For planning.
    pub fn no_rows(&self) -> Result<SourceChunk> {
        SourceChunk::new(self.columns.clone(), self.strings, Vec::new(), None)
    }
}
