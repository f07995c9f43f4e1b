//! Keeps batches for later: in memory up to a budget, and beyond it in a temporary file.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions};

use crate::error::Result;
use crate::storage::options::Options;
use crate::write::conform::batch_bytes;
use crate::write::spill::{SpillFile, Spilled};

/// Stands in for the memory limit if there is none.
const DEFAULT_MEMORY_BYTES: u64 = 8 << 30;

/// One in `parts` of the memory that an operation may use.
pub(crate) fn memory_share(options: &Options, parts: usize) -> usize {
    let default = || usize::try_from(DEFAULT_MEMORY_BYTES).unwrap_or(usize::MAX);
    options.memory_limit.unwrap_or_else(default) / parts
}

pub(crate) struct Spool {
    free_bytes: usize,
    file: Option<SpillFile>,
}

#[derive(Clone)]
pub(crate) enum Held {
    Memory(RecordBatch),
    File(Spilled),
}

impl Spool {
    pub fn new(budget_bytes: usize) -> Self {
        Self { free_bytes: budget_bytes, file: None }
    }

    pub fn hold(&mut self, batch: RecordBatch) -> Result<Held> {
        if let Some(left) = self.free_bytes.checked_sub(batch_bytes(&batch)) {
            self.free_bytes = left;
            return Ok(Held::Memory(batch));
        }
        let file = self.file.take().map_or_else(SpillFile::create, Ok)?;
        Ok(Held::File(self.file.insert(file).append(&compact(&batch)?)?))
    }

    /// Also moves `earlier` to the file.
    pub fn spill_from_now_on(&mut self, earlier: &mut [Held]) -> Result<()> {
        self.free_bytes = 0;
        for held in earlier {
            if let Held::Memory(batch) = held {
                *held = self.hold(batch.clone())?;
            }
        }
        Ok(())
    }
}

impl Held {
    pub fn load(&self) -> Result<RecordBatch> {
        match self {
            Self::Memory(batch) => Ok(batch.clone()),
            Self::File(spilled) => spilled.read(),
        }
    }
}

/// A few strings keep all of the buffers that they are views into, in memory or in a file.
pub(crate) fn compact(batch: &RecordBatch) -> Result<RecordBatch> {
    let own = |column: &ArrayRef| match column.as_string_view_opt() {
        Some(strings)
            if strings.data_buffers().iter().map(|buffer| buffer.capacity()).sum::<usize>()
                > strings.total_buffer_bytes_used() * 5 / 4 =>
        {
            Arc::new(strings.gc())
        }
        _ => column.clone(),
    };
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        batch.schema(),
        batch.columns().iter().map(own).collect(),
        &options,
    )?)
}
