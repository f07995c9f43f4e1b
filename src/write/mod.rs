//! Arrow batches to Parquet part files with statistics, in parallel and in bounded memory.

pub(crate) mod conform;
mod encode;
mod file_stats;
mod part_file;
mod partitioner;
mod pipeline;
mod runs;
pub(crate) mod source;
mod split;

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use self::conform::conform;
use self::partitioner::Partitioner;
use self::pipeline::Pipeline;
use self::source::Source;
use crate::error::Result;
use crate::format::action::{DataFile, TextMap};
use crate::format::definition::Definition;
use crate::storage::Storage;

/// Limits on each file of one write. The table's properties supply the defaults.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FileLimits {
    pub rows: Option<u64>,
    pub target_bytes: Option<u64>,
}

/// Files that are in storage, but not yet part of the table. The commit makes them durable.
#[derive(Default)]
pub(crate) struct Written {
    pub files: Vec<Arc<DataFile>>,
    pub rows: u64,
}

impl Written {
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    pub async fn discard(&self, storage: &Storage) {
        storage.discard(self.files.iter().map(|file| file.path.clone()).collect()).await;
    }
}

/// Writes `source` as files of a table. On failure it leaves none behind.
pub(crate) async fn write_files(
    storage: &Arc<Storage>,
    definition: &Arc<Definition>,
    source: Source,
    limits: FileLimits,
) -> Result<Written> {
    let mut pipeline = Pipeline::new(storage.clone(), definition, limits)?;
    let batches = conform(source, definition.clone());
    let written = async {
        match definition.partition_fields.is_empty() {
            true => write_unpartitioned(batches, &mut pipeline).await?,
            false => Partitioner::new(definition.clone(), &mut pipeline).write(batches).await?,
        }
        pipeline.finish().await
    };
    let written = written.await;
    if written.is_err() {
        pipeline.discard().await;
    }
    written
}

async fn write_unpartitioned(
    batches: BoxStream<'static, Result<arrow::array::RecordBatch>>,
    pipeline: &mut Pipeline,
) -> Result<()> {
    let only = pipeline.add_partition(TextMap::new(), String::new());
    let mut batches = batches.fuse();
    while let Some(batch) = batches.try_next().await? {
        let bytes = conform::batch_bytes(&batch);
        pipeline.push(only, batch, bytes).await?;
    }
    pipeline.close(only).await
}
