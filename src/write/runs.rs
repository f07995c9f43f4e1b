//! The rows of many small partitions, in partition order, in memory or in a temporary file.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;

use super::conform::{batch_bytes, in_layout};
use crate::error::{Error, ErrorKind, Result};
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
        let mut extents = Vec::new();
        while let Some(batch) = self.batches.try_next().await? {
            extents.push(file.append(&batch)?);
        }
        let file = file.clone();
        Ok(Self {
            batches: stream::iter(extents).map(move |extent| file.read(extent)).boxed(),
            ..self
        })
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

/// One unnamed temporary file for all runs, which the system removes even after a crash.
#[derive(Clone)]
pub(super) struct SpillFile(Arc<Mutex<File>>);

fn spill_error(error: std::io::Error) -> Error {
    Error::wrap(ErrorKind::Io, error).context("cannot use a temporary file (TMPDIR chooses where)")
}

impl SpillFile {
    pub fn create() -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(tempfile::tempfile().map_err(spill_error)?))))
    }

    fn append(&self, batch: &RecordBatch) -> Result<(u64, u64)> {
        let mut writer =
            StreamWriter::try_new(Vec::with_capacity(2 * BATCH_BYTES), batch.schema_ref())?;
        writer.write(batch)?;
        let bytes = writer.into_inner()?;
        let mut file = self.0.lock();
        let offset =
            file.seek(SeekFrom::End(0)).and_then(|offset| file.write_all(&bytes).map(|()| offset));
        Ok((offset.map_err(spill_error)?, bytes.len() as u64))
    }

    fn read(&self, (offset, length): (u64, u64)) -> Result<RecordBatch> {
        let mut file = self.0.lock();
        file.seek(SeekFrom::Start(offset)).map_err(spill_error)?;
        let batch = StreamReader::try_new((&mut *file).take(length), None)?.next().transpose()?;
        batch.ok_or_else(|| spill_error(std::io::ErrorKind::UnexpectedEof.into()))
    }
}
