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
use crate::format::action::DataFile;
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
}

impl FileIndex {
    pub(super) async fn replay(
        checkpoint: Option<Arc<Checkpoint>>,
        commits: &[Arc<CommitFile>],
    ) -> Result<Self> {
        // What a commit adds or removes overrides what older history says of that file.
        let (mut superseded, mut added) = (HashSet::default(), Vec::new());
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
            superseded.extend(commit.actions.removes.iter().map(|file| file.key()));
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
        Ok(Self { sets })
    }

    pub fn len(&self) -> usize {
        self.sets.iter().map(|live| live.rows.count_set_bits()).sum()
    }

    pub(super) async fn totals(&self, definition: &Definition) -> Result<Totals> {
        let mut totals =
            Totals { files: self.len() as u64, bytes: self.bytes().await?, rows: Some(0) };
        for LiveFiles { set, rows } in &self.sets {
            let deleted = set.deleted_rows().await?;
            let records = set.stats(&[], NullCounts::Everywhere, definition).await?.num_records;
            for row in rows.set_indices() {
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

    pub(super) async fn bytes(&self) -> Result<u64> {
        let mut bytes = 0u64;
        for LiveFiles { set, rows } in &self.sets {
            let sizes = set.sizes().await?;
            bytes = rows
                .set_indices()
                .fold(bytes, |sum, row| sum.saturating_add(sizes.value(row) as u64));
        }
        Ok(bytes)
    }

    pub async fn files(&self) -> Result<Vec<Arc<DataFile>>> {
        let mut files = Vec::new();
        for live in &self.sets {
            files.extend(live.set.files(&live.rows).await?);
        }
        Ok(files)
    }
}
