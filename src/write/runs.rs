//! The rows of many small partitions, in partition order, in memory or in a temporary file.

use std::collections::VecDeque;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use arrow::datatypes::SchemaRef;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::conform::{batch_bytes, in_layout};
use super::spill::SpillFile;
use crate::error::Result;
use crate::storage::task;

/// One batch of each run is in memory while the runs are merged.
const BATCH_BYTES: usize = 1 << 20;

/// Consecutive rows of one buffered batch.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub batch: u32,
    pub start: u32,
    pub rows: u32,
}

pub(super) struct Run {
    /// Partitions in rising order, each with its number of rows.
    counts: VecDeque<(usize, usize)>,
    batches: BoxStream<'static, Result<RecordBatch>>,
    /// What is left of the last batch read, and the bytes per row.
    current: Option<(RecordBatch, usize)>,
}

impl Run {
    /// Gathers each partition's pieces of `buffered`, only as the run is read.
    pub fn gather(
        partitions: Vec<(usize, Vec<Piece>)>,
        buffered: Vec<RecordBatch>,
        row_bytes: usize,
        schema: SchemaRef,
    ) -> Self {
        let count = |(partition, pieces): &(usize, Vec<Piece>)| {
            (*partition, pieces.iter().map(|p| p.rows as usize).sum())
        };
        let counts = partitions.iter().map(count).collect();
        let positions = |piece: Piece| {
            (piece.start..piece.start + piece.rows)
                .map(move |row| (piece.batch as usize, row as usize))
        };
        let positions = partitions.into_iter().flat_map(|(_, pieces)| pieces).flat_map(positions);
        let batch_rows = (BATCH_BYTES / row_bytes.max(1)).max(1);
        let buffered = Arc::new(buffered);
        let gather = move |positions: Vec<(usize, usize)>| {
            let (buffered, schema) = (buffered.clone(), schema.clone());
            task::compute(move || {
                in_layout(
                    &interleave_record_batch(&buffered.iter().collect::<Vec<_>>(), &positions)?,
                    &schema,
                )
            })
        };
        Self {
            counts,
            batches: stream::iter(positions)
                .chunks(batch_rows)
                .map(gather)
                .buffered(task::cores())
                .boxed(),
            current: None,
        }
    }

    /// Moves the rows to `file`, which frees the buffered batches.
    pub async fn spill(mut self, file: &SpillFile) -> Result<Self> {
        let mut spilled = Vec::new();
        while let Some(batch) = self.batches.try_next().await? {
            spilled.push(file.append(&batch)?);
        }
        Ok(Self { batches: stream::iter(spilled).map(|batch| batch.read()).boxed(), ..self })
    }

    /// The next rows of `partition`, and their size. Partitions must be asked for in rising order.
    pub async fn next_of(&mut self, partition: usize) -> Result<Option<(RecordBatch, usize)>> {
        let Some((_, left)) = self.counts.front_mut().filter(|(first, _)| *first == partition)
        else {
            return Ok(None);
        };
        let (batch, row_bytes) = match self.current.take() {
            Some(current) => current,
            None => {
                let batch =
                    self.batches.try_next().await?.expect("a run holds the rows that it counts");
                let row_bytes = batch_bytes(&batch) / batch.num_rows();
                (batch, row_bytes)
            }
        };
        let rows = batch.num_rows().min(*left);
        *left -= rows;
        if *left == 0 {
            self.counts.pop_front();
        }
        self.current = (rows < batch.num_rows())
            .then(|| (batch.slice(rows, batch.num_rows() - rows), row_bytes));
        Ok(Some((batch.slice(0, rows), rows * row_bytes)))
    }
}
