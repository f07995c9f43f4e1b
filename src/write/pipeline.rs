//! Cuts each partition's rows into row groups, encodes them on all cores, and appends them to the
//! partition's files in order.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::part_file::{PartitionFiles, Target};
use super::{FileOptions, ROW_GROUP_ROWS, Written};
use crate::error::{Error, Result};

use crate::format::definition::Definition;
use crate::storage::task::{self, Task};
use crate::storage::{CONCURRENT_REQUESTS, Storage};

/// Of Arrow data, which is several times its encoded size.
const ROW_GROUP_BYTES: usize = 32 << 20;
/// A job takes one slot, and another for each this many bytes of its rows.
const SLOT_BYTES: usize = 2 << 20;
/// Below this, handing the rows to another thread takes longer than writing them.
const INLINE_BYTES: usize = 32 << 10;
/// So many tiny batches are joined, as each carries more overhead than data.
const TINY_BATCHES: usize = 256;

#[derive(Clone, Copy)]
pub(super) struct PartitionId(usize);

/// A partition's files, or the job that has them.
enum Files {
    Idle(PartitionFiles),
    Busy(Task<PartitionFiles>),
}

impl Files {
    async fn take(self) -> Result<PartitionFiles> {
        match self {
            Self::Idle(files) => Ok(files),
            Self::Busy(job) => job.await,
        }
    }
}

struct Partition {
    pending: Vec<RecordBatch>,
    pending_rows: usize,
    pending_bytes: usize,
    /// Rows so far, so that a row group never straddles a multiple of the limit per file.
    rows: u64,
    files: Option<Files>,
}

pub(super) struct Pipeline {
    target: Arc<Target>,
    partitions: Vec<Partition>,
    row_group_bytes: usize,
    encoders: Arc<Semaphore>,
    slots: Arc<Semaphore>,
    slot_count: usize,
    /// The first error of any job, so that the write stops without reading the rest of its input.
    failure: Arc<OnceLock<Error>>,
}

async fn acquire(semaphore: &Arc<Semaphore>, permits: usize) -> OwnedSemaphorePermit {
    semaphore
        .clone()
        .acquire_many_owned(permits as u32)
        .await
        .expect("the semaphore is never closed")
}

impl Pipeline {
    pub fn new(
        storage: Arc<Storage>,
        definition: &Definition,
        options: FileOptions,
    ) -> Result<Self> {
        let memory_limit = storage.options.memory_limit.unwrap_or(usize::MAX);
        let target = Arc::new(Target::new(storage, definition, options)?);
        let row_group_bytes =
            ROW_GROUP_BYTES.min(memory_limit / 16).min(target.target_bytes as usize).max(1);
        let encoders = task::cores().min(memory_limit / 4 / row_group_bytes).max(1);
        let slot_count =
            CONCURRENT_REQUESTS.max((encoders + 1) * (1 + row_group_bytes / SLOT_BYTES));
        Ok(Self {
            target,
            partitions: Vec::new(),
            row_group_bytes,
            encoders: Arc::new(Semaphore::new(encoders)),
            slots: Arc::new(Semaphore::new(slot_count)),
            slot_count,
            failure: Arc::default(),
        })
    }

    pub fn storage(&self) -> &Storage {
        &self.target.storage
    }

    pub fn add_partition(&mut self, files: PartitionFiles) -> PartitionId {
        let files = Some(Files::Idle(files));
        self.partitions.push(Partition {
            pending: Vec::new(),
            pending_rows: 0,
            pending_bytes: 0,
            rows: 0,
            files,
        });
        PartitionId(self.partitions.len() - 1)
    }

    /// Adds conformed rows that take `bytes` of memory.
    pub async fn push(
        &mut self,
        id: PartitionId,
        mut batch: RecordBatch,
        bytes: usize,
    ) -> Result<()> {
        let row_bytes = bytes.div_ceil(batch.num_rows().max(1)).max(1);
        while batch.num_rows() > 0 {
            let partition = &mut self.partitions[id.0];
            let to_file_limit = self.target.max_rows - partition.rows % self.target.max_rows;
            let room = (ROW_GROUP_ROWS - partition.pending_rows)
                .min((self.row_group_bytes - partition.pending_bytes).div_ceil(row_bytes))
                .min(to_file_limit.try_into().unwrap_or(usize::MAX));
            let rows = room.min(batch.num_rows());
            partition.pending_rows += rows;
            partition.pending_bytes += rows * row_bytes;
            partition.rows += rows as u64;
            if rows < room {
                partition.pending.push(batch);
                return partition.join_tiny_batches();
            }
            partition.pending.push(batch.slice(0, rows));
            batch = batch.slice(rows, batch.num_rows() - rows);
            self.submit(id, false).await?;
        }
        Ok(())
    }

    /// Ends the partition's row group, to let go of the memory that its rows hold.
    pub async fn flush(&mut self, id: PartitionId) -> Result<()> {
        self.submit(id, false).await
    }

    /// Ends the partition's file. More rows would start another.
    pub async fn close(&mut self, id: PartitionId) -> Result<()> {
        self.submit(id, true).await
    }

    async fn submit(&mut self, id: PartitionId, close: bool) -> Result<()> {
        if let Some(error) = self.failure.get() {
            return Err(error.clone());
        }
        let is_only = self.partitions.len() == 1;
        let partition = &mut self.partitions[id.0];
        let inline = is_only && close && partition.pending_bytes < INLINE_BYTES;
        let (batches, bytes) =
            (std::mem::take(&mut partition.pending), std::mem::take(&mut partition.pending_bytes));
        partition.pending_rows = 0;
        let slots = acquire(&self.slots, (1 + bytes / SLOT_BYTES).min(self.slot_count)).await;
        let encoder = acquire(&self.encoders, 1).await;
        let files = partition.files.take().expect("put back below");
        let (target, failure) = (self.target.clone(), self.failure.clone());
        let job = async move {
            let group = (!batches.is_empty()).then(|| target.encoder.encode(batches)).transpose();
            drop(encoder);
            let mut files = files.take().await?;
            match group? {
                Some(group) => files.append(group, close, &target).await?,
                None if close => files.close(&target).await?,
                None => {}
            }
            Ok(files)
        };
        let job = async move {
            let _slots = slots;
            job.await.inspect_err(|error: &Error| drop(failure.set(error.clone())))
        };
        partition.files =
            Some(if inline { Files::Idle(job.await?) } else { Files::Busy(task::spawn(job)) });
        Ok(())
    }

    /// Waits for the files. Every partition must have been closed.
    pub async fn finish(&mut self) -> Result<Written> {
        let mut written = Written::default();
        for partition in &mut self.partitions {
            written
                .files
                .extend(partition.files.take().expect("finished only once").take().await?.finished);
            written.rows += partition.rows;
        }
        self.target.stored().await.map(|()| written)
    }

    /// Deletes every file, once no job can still be writing one.
    pub async fn discard(self) {
        let _all = acquire(&self.slots, self.slot_count).await;
        // Dropping a file that is still open aborts its upload.
        drop(self.partitions);
        self.target.discard().await;
    }
}

impl Partition {
    fn join_tiny_batches(&mut self) -> Result<()> {
        let Some(start) = self.pending.len().checked_sub(TINY_BATCHES) else { return Ok(()) };
        if self.pending[start..].iter().all(|batch| batch.num_rows() < 16) {
            let tiny = self.pending.split_off(start);
            self.pending.push(concat_batches(tiny[0].schema_ref(), &tiny)?);
        }
        Ok(())
    }
}
