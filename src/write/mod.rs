//! Arrow batches to Parquet part files with statistics, in parallel and in bounded memory.

pub(crate) mod conform;
pub(crate) mod encode;
pub(crate) mod file_stats;
pub(crate) mod part_file;
mod partitioner;
mod pipeline;
mod runs;
pub(crate) mod source;
pub(crate) mod spill;
pub(crate) mod split;
mod uploads;

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use self::conform::conform;
use self::part_file::PartitionFiles;
use self::partitioner::Partitioner;
use self::pipeline::Pipeline;
use self::source::Source;
use crate::error::Result;
use crate::format::action::{DataFile, TextMap, total_size};
use crate::format::buckets::Buckets;
use crate::format::definition::Definition;
use crate::storage::Storage;

pub(crate) const ROW_GROUP_ROWS: usize = 131_072;

/// The files of one write. The table's properties supply the defaults.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FileOptions {
    pub rows: Option<u64>,
    pub target_bytes: Option<u64>,
    /// Empty for the table's root, or else ending in a slash.
    pub directory: &'static str,
}

/// Files that are in storage, but not yet part of the table. The commit makes them durable.
#[derive(Default)]
pub(crate) struct Written {
    pub files: Vec<Arc<DataFile>>,
    pub rows: u64,
}

impl Written {
    /// The rows of `source`, without any file.
    pub async fn counted(source: Source) -> Result<Self> {
        let add = |rows, batch: RecordBatch| async move { Ok(rows + batch.num_rows() as u64) };
        Ok(Self { files: Vec::new(), rows: source.batches.try_fold(0, add).await? })
    }

    pub fn bytes(&self) -> u64 {
        total_size(&self.files)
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
    options: FileOptions,
) -> Result<Written> {
    let mut pipeline = Pipeline::new(storage.clone(), definition, options)?;
    let batches = conform(source, definition.clone());
    let written = async {
        // Change files are never looked up, and buckets that no longer fit the table only slow lookups.
        let buckets =
            Buckets::of(definition).ok().flatten().filter(|_| options.directory.is_empty());
        match definition.partition_fields.is_empty() && buckets.is_none() {
            true => write_unpartitioned(batches, &mut pipeline).await?,
            false => {
                Partitioner::new(definition.clone(), buckets, &mut pipeline).write(batches).await?
            }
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
    batches: BoxStream<'static, Result<RecordBatch>>,
    pipeline: &mut Pipeline,
) -> Result<()> {
    let only = pipeline.add_partition(PartitionFiles::new(TextMap::new(), String::new(), None));
    let mut batches = batches.fuse();
    while let Some(batch) = batches.try_next().await? {
        let bytes = conform::batch_bytes(&batch);
        pipeline.push(only, batch, bytes).await?;
    }
    pipeline.close(only).await
}
