//! Routes rows to their partitions within a memory budget.
//!
//! Rows are buffered until the budget is full. Partitions that then have enough for a row group
//! get one. The others are spilled, and written one at a time at the end, so each has one file
//! however many there are.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int32Type;
use foldhash::HashMap;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use super::part_file::{MIN_WRITE_BYTES, PartitionFiles};
use super::pipeline::{PartitionId, Pipeline};
use super::runs::{Piece, Run};
use super::spill::SpillFile;
use super::split::{SplitBatch, joined, split};
use crate::error::Result;
use crate::format::buckets::Buckets;
use crate::format::definition::Definition;
use crate::format::partition;
use crate::storage::task;

const DEFAULT_BUDGET_BYTES: usize = 256 << 20;
/// Small batches are joined up to this size before they are sorted.
const SPLIT_BYTES: usize = 8 << 20;
/// A partition with less than this in the buffer is not worth a row group.
const MIN_ROW_GROUP_BYTES: usize = 512 << 10;
const MAX_OPEN_FILES: usize = 128;

#[derive(Clone, Copy, PartialEq)]
enum Route {
    Undecided,
    OpenFile,
    /// For good, so that its rows keep their order.
    Spilled,
}

struct Partition {
    id: PartitionId,
    route: Route,
    pieces: Vec<Piece>,
    bytes: usize,
}

pub(super) struct Partitioner<'a> {
    definition: Arc<Definition>,
    buckets: Option<Buckets>,
    pipeline: &'a mut Pipeline,
    budget_bytes: usize,
    max_open_files: usize,
    numbers: HashMap<Box<[u8]>, usize>,
    partitions: Vec<Partition>,
    /// Each batch with its bytes per row.
    buffered: Vec<(RecordBatch, usize)>,
    buffered_bytes: usize,
    runs: Vec<Run>,
    spill_file: Option<SpillFile>,
}

impl<'a> Partitioner<'a> {
    pub fn new(
        definition: Arc<Definition>,
        buckets: Option<Buckets>,
        pipeline: &'a mut Pipeline,
    ) -> Self {
        let storage = pipeline.storage();
        let budget_bytes =
            storage.options.memory_limit.map_or(DEFAULT_BUDGET_BYTES, |limit| limit / 2);
        let max_open_files = MAX_OPEN_FILES
            .min(budget_bytes / 2 / storage.upload_buffer_bytes().max(MIN_WRITE_BYTES));
        Self {
            definition,
            buckets,
            pipeline,
            budget_bytes,
            max_open_files,
            numbers: HashMap::default(),
            partitions: Vec::new(),
            buffered: Vec::new(),
            buffered_bytes: 0,
            runs: Vec::new(),
            spill_file: None,
        }
    }

    pub async fn write(mut self, batches: BoxStream<'static, Result<RecordBatch>>) -> Result<()> {
        let budget_bytes = self.budget_bytes;
        let position = |name: &String| {
            self.definition.schema.position(name).expect("a partition column is a column")
        };
        let positions: Arc<[usize]> =
            self.definition.partition_columns().iter().map(position).collect();
        let buckets = self.buckets.clone();
        let sort = move |batches| {
            let (positions, buckets) = (positions.clone(), buckets.clone());
            task::compute(move || split(batches, &positions, buckets.as_ref()))
        };
        let mut sorted = joined(batches, SPLIT_BYTES.min(budget_bytes / 8))
            .map_ok(sort)
            .try_buffered(task::cores())
            .boxed();
        while let Some(batch) = sorted.try_next().await? {
            if self.buffered_bytes + batch.bytes > budget_bytes {
                self.empty_buffer(false).await?;
            }
            self.buffer(batch)?;
        }
        self.empty_buffer(true).await?;
        self.write_runs().await
    }

    fn buffer(&mut self, split: SplitBatch) -> Result<()> {
        let (batch, row_bytes) =
            (self.buffered.len() as u32, split.bytes.div_ceil(split.batch.num_rows()));
        let mut start = 0;
        for (index, &end) in split.ends.iter().enumerate() {
            let key = split.keys.row(index);
            let number = match self.numbers.get(key.as_ref()) {
                Some(number) => *number,
                None => self.add_partition(&split, index)?,
            };
            let partition = &mut self.partitions[number];
            partition.pieces.push(Piece { batch, start, rows: end - start });
            partition.bytes += (end - start) as usize * row_bytes;
            start = end;
        }
        self.buffered_bytes += split.bytes + split.ends.len() * size_of::<Piece>();
        self.buffered.push((split.batch, row_bytes));
        Ok(())
    }

    fn add_partition(&mut self, split: &SplitBatch, index: usize) -> Result<usize> {
        let fields = &self.definition.partition_fields;
        let values = split.partition_values(index, fields)?;
        let directory = partition::directory(&values, fields);
        let tag = |buckets: &Buckets| {
            buckets.tag(
                split.values[fields.len()].as_primitive::<Int32Type>().value(index) as u32,
                buckets.count,
            )
        };
        let id = self.pipeline.add_partition(PartitionFiles::new(
            values,
            directory,
            self.buckets.as_ref().map(tag),
        ));
        self.numbers.insert(split.keys.row(index).as_ref().into(), self.partitions.len());
        self.partitions.push(Partition {
            id,
            route: Route::Undecided,
            pieces: Vec::new(),
            bytes: 0,
        });
        Ok(self.partitions.len() - 1)
    }

    async fn empty_buffer(&mut self, last: bool) -> Result<()> {
        let buffered = std::mem::take(&mut self.buffered);
        self.buffered_bytes = 0;
        let mut open_files =
            self.partitions.iter().filter(|partition| partition.route == Route::OpenFile).count();
        let mut small = Vec::new();
        for (number, partition) in self.partitions.iter_mut().enumerate() {
            let pieces = std::mem::take(&mut partition.pieces);
            let is_large = std::mem::take(&mut partition.bytes) >= MIN_ROW_GROUP_BYTES;
            let is_contiguous = last && pieces.len() == 1;
            if partition.route == Route::Undecided
                && (is_contiguous || (is_large && (last || open_files < self.max_open_files)))
            {
                partition.route = Route::OpenFile;
                open_files += 1;
            }
            if partition.route != Route::OpenFile {
                if !pieces.is_empty() {
                    partition.route = Route::Spilled;
                    small.push((number, pieces));
                }
                continue;
            }
            for Piece { batch, start, rows } in pieces {
                let (batch, row_bytes) = &buffered[batch as usize];
                self.pipeline
                    .push(
                        partition.id,
                        batch.slice(start as usize, rows as usize),
                        rows as usize * row_bytes,
                    )
                    .await?;
            }
            if is_large && !last {
                self.pipeline.flush(partition.id).await?;
            } else {
                // Its rows have dried up, as they do in sorted input, so its place goes to another.
                self.pipeline.close(partition.id).await?;
                partition.route = Route::Undecided;
                open_files -= 1;
            }
        }
        if small.is_empty() {
            return Ok(());
        }
        let row_bytes = buffered.iter().map(|(_, row_bytes)| *row_bytes).max().unwrap_or(1);
        let batches = buffered.into_iter().map(|(batch, _)| batch).collect();
        let mut run = Run::gather(small, batches, row_bytes, self.definition.schema.to_arrow());
        if !last {
            let file = self.spill_file.take().map_or_else(SpillFile::create, Ok)?;
            run = run.spill(self.spill_file.insert(file)).await?;
        }
        self.runs.push(run);
        Ok(())
    }

    async fn write_runs(mut self) -> Result<()> {
        for (number, partition) in self.partitions.iter().enumerate() {
            if partition.route != Route::Spilled {
                continue;
            }
            for run in &mut self.runs {
                while let Some((batch, bytes)) = run.next_of(number).await? {
                    self.pipeline.push(partition.id, batch, bytes).await?;
                }
            }
            self.pipeline.close(partition.id).await?;
        }
        Ok(())
    }
}
