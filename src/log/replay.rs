//! Works out which files are live, from a checkpoint and the commits after it.

use std::sync::Arc;

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use foldhash::HashSet;
use futures::{StreamExt, TryStreamExt, stream};

use super::checkpoint::Checkpoint;
use super::commit_file::CommitFile;
use super::file_set::FileSet;
use crate::error::Result;
use crate::format::action::{DataFile, FileKey, Remove};
use crate::format::definition::Definition;
use crate::format::stats::NullCounts;
use crate::storage::task;

/// A set of files, and which of its rows count.
#[derive(Clone)]
pub(crate) struct LiveFiles {
    pub set: Arc<FileSet>,
    pub rows: BooleanBuffer,
}

impl LiveFiles {
    pub fn all(files: Vec<Arc<DataFile>>) -> Self {
        Self { rows: BooleanBuffer::new_set(files.len()), set: Arc::new(FileSet::of(files)) }
    }
}

/// How much a table holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// The number of live data files.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// The number of rows, if every file's statistics give its own.
    pub rows: Option<u64>,
}

/// The live files of one version, oldest first.
pub(crate) struct FileIndex {
    pub sets: Vec<LiveFiles>,
    checkpoint: Option<Arc<Checkpoint>>,
    /// Files that a commit added or removed, which overrides what the checkpoint says of them.
    superseded: Arc<HashSet<FileKey>>,
    recent_tombstones: Vec<Arc<Remove>>,
}

impl FileIndex {
    pub(super) async fn replay(
        checkpoint: Option<Arc<Checkpoint>>,
        commits: &[Arc<CommitFile>],
    ) -> Result<Self> {
        let (mut superseded, mut added, mut recent_tombstones) =
            (HashSet::default(), Vec::new(), Vec::new());
        for commit in commits.iter().rev() {
            // Adds go first, so a commit that illegally removes and adds one file keeps its rows.
            added.extend(
                commit
                    .actions
                    .adds
                    .iter()
                    .rev()
                    .filter(|file| superseded.insert(file.key()))
                    .cloned(),
            );
            recent_tombstones.extend(
                commit.actions.removes.iter().filter(|file| superseded.insert(file.key())).cloned(),
            );
        }
        added.reverse();

        let superseded = Arc::new(superseded);
        let older =
            checkpoint.as_ref().map(|checkpoint| checkpoint.file_sets.clone()).unwrap_or_default();
        let live = stream::iter(older).map(|set| {
            let superseded = superseded.clone();
            task::spawn(
                async move { Ok(LiveFiles { rows: set.rows_except(&superseded).await?, set }) },
            )
        });
        let mut sets: Vec<_> = live.buffered(task::cores()).try_collect().await?;
        sets.push(LiveFiles::all(added));
        sets.retain(|live| live.rows.count_set_bits() > 0);
        Ok(Self { sets, checkpoint, superseded, recent_tombstones })
    }

    pub fn len(&self) -> usize {
        self.sets.iter().map(|live| live.rows.count_set_bits()).sum()
    }

    pub(super) async fn totals(&self, definition: &Definition) -> Result<Totals> {
        let mut totals = Totals { files: self.len() as u64, bytes: 0, rows: Some(0) };
        for LiveFiles { set, rows } in &self.sets {
            let (sizes, deleted) = set.sizes_and_deleted_rows().await?;
            let records = set.stats(&[], NullCounts::Everywhere, definition).await?.num_records;
            for row in rows.set_indices() {
                totals.bytes = totals.bytes.saturating_add(sizes.value(row) as u64);
                let deleted = if deleted.is_valid(row) { deleted.value(row) } else { 0 };
                let kept =
                    records.is_valid(row).then(|| records.value(row).saturating_sub(deleted));
                totals.rows = totals
                    .rows
                    .zip(kept)
                    .and_then(|(sum, kept)| sum.checked_add(kept.try_into().ok()?));
            }
        }
        Ok(totals)
    }

    pub(super) async fn files(&self) -> Result<Vec<Arc<DataFile>>> {
        let mut files = Vec::new();
        for live in &self.sets {
            files.extend(live.set.files(&live.rows).await?);
        }
        Ok(files)
    }

    pub(super) async fn read_everything(&self) -> Result<()> {
        self.files().await?;
        self.tombstones_after(0).await.map(drop)
    }

    pub(super) async fn tombstones_after(&self, oldest_ms: i64) -> Result<Vec<Arc<Remove>>> {
        let mut tombstones = self.recent_tombstones.clone();
        for stretch in self.checkpoint.iter().flat_map(|checkpoint| &checkpoint.stretches) {
            let older = stretch.tombstones().await?;
            tombstones
                .extend(older.into_iter().filter(|file| !self.superseded.contains(&file.key())));
        }
        tombstones.retain(|file| file.deletion_timestamp.unwrap_or(0) > oldest_ms);
        Ok(tombstones)
    }
}
