//! Data files as columns, each loaded when first needed and then kept.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::buffer::BooleanBuffer;
use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::checkpoint::rows::CheckpointRows;
use crate::error::Result;
use crate::format::action::{DataFile, FileKey};
use crate::format::definition::Definition;
use crate::format::partition::PartitionColumn;
use crate::format::schema::{Field, Leaf};
use crate::format::stats::{ColumnStats, NullCounts, Stats};
use crate::format::stats_json;

enum Source {
    /// Added by commits since the checkpoint.
    Listed(Vec<Arc<DataFile>>),
    Checkpoint(Arc<CheckpointRows>),
}

/// A row per file. Snapshots that share a checkpoint share its sets, and may differ in schema, so
/// loaded columns are remembered by type as well as by name.
pub(crate) struct FileSet {
    source: Source,
    add_rows: OnceCell<BooleanBuffer>,
    paths: OnceCell<ArrayRef>,
    loaded: Mutex<Loaded>,
}

#[derive(Default)]
struct Loaded {
    partitions: Vec<(Field, Arc<PartitionColumn>)>,
    num_records: Option<Int64Array>,
    stats: Vec<(Leaf, NullCounts, ColumnStats)>,
}

impl Loaded {
    fn stats_of(&self, leaf: &Leaf, null_counts: NullCounts) -> Option<&ColumnStats> {
        self.stats
            .iter()
            .find(|(loaded, has, _)| loaded == leaf && *has >= null_counts)
            .map(|(.., stats)| stats)
    }
}

impl FileSet {
    pub fn of(files: Vec<Arc<DataFile>>) -> Self {
        Self::new(Source::Listed(files))
    }

    pub(super) fn in_checkpoint(stretch: Arc<CheckpointRows>) -> Self {
        Self::new(Source::Checkpoint(stretch))
    }

    fn new(source: Source) -> Self {
        Self { source, add_rows: OnceCell::new(), paths: OnceCell::new(), loaded: Mutex::default() }
    }

    pub fn len(&self) -> usize {
        match &self.source {
            Source::Listed(files) => files.len(),
            Source::Checkpoint(stretch) => stretch.len(),
        }
    }

    /// The rows that hold a file which is not among `superseded`.
    pub(super) async fn rows_except(&self, superseded: &HashSet<FileKey>) -> Result<BooleanBuffer> {
        let stretch = match &self.source {
            Source::Listed(files) => {
                return Ok(files.iter().map(|file| !superseded.contains(&file.key())).collect());
            }
            Source::Checkpoint(stretch) => stretch,
        };
        let rows = self.add_rows.get_or_try_init(|| stretch.add_rows()).await?;
        if superseded.is_empty() {
            return Ok(rows.clone());
        }
        let paths = self.paths.get_or_try_init(|| stretch.paths()).await?;
        Ok(rows & &!&stretch.rows_in(rows, paths, superseded).await?)
    }

    pub async fn partition_column(&self, field: &Field) -> Result<Arc<PartitionColumn>> {
        if let Some((_, column)) =
            self.loaded.lock().partitions.iter().find(|(loaded, _)| loaded == field)
        {
            return Ok(column.clone());
        }
        let column = Arc::new(match &self.source {
            Source::Listed(files) => PartitionColumn::of_files(files, field),
            Source::Checkpoint(stretch) => stretch.partition_column(field).await?,
        });
        self.loaded.lock().partitions.push((field.clone(), column.clone()));
        Ok(column)
    }

    /// Row counts, and safe bounds for each of `leaves`, which must be distinct and primitive.
    pub async fn stats(
        &self,
        leaves: &[Leaf],
        null_counts: NullCounts,
        definition: &Definition,
    ) -> Result<Stats> {
        let (missing, has_counts): (Vec<Leaf>, _) = {
            let loaded = self.loaded.lock();
            (
                leaves
                    .iter()
                    .filter(|leaf| loaded.stats_of(leaf, null_counts).is_none())
                    .cloned()
                    .collect(),
                loaded.num_records.is_some(),
            )
        };
        if !missing.is_empty() || !has_counts {
            let stats = match &self.source {
                Source::Listed(files) => stats_json::parse(
                    files.iter().map(|file| file.stats.as_deref()),
                    &missing,
                    null_counts,
                ),
                Source::Checkpoint(stretch) => stretch.stats(&missing, null_counts).await?,
            };
            let mut loaded = self.loaded.lock();
            loaded.num_records = Some(stats.num_records);
            for (leaf, column) in missing.into_iter().zip(stats.columns) {
                let column = column.widened(&leaf.data_type, definition);
                loaded.stats.push((leaf, null_counts, column));
            }
        }
        let loaded = self.loaded.lock();
        Ok(Stats {
            num_records: loaded.num_records.clone().expect("loaded above"),
            columns: leaves
                .iter()
                .map(|leaf| loaded.stats_of(leaf, null_counts).expect("loaded above").clone())
                .collect(),
        })
    }

    /// Bounds for each of `leaves` that hold in all the files, where they are known without reading.
    pub fn envelope(&self, leaves: &[Leaf]) -> Option<Stats> {
        let Source::Checkpoint(stretch) = &self.source else { return None };
        let columns = leaves.iter().map(|leaf| stretch.envelope(leaf)).collect();
        Some(Stats { num_records: Int64Array::new_null(1), columns })
    }

    pub(super) async fn sizes(&self) -> Result<Int64Array> {
        match &self.source {
            Source::Listed(files) => Ok(files.iter().map(|file| Some(file.size as i64)).collect()),
            Source::Checkpoint(stretch) => stretch.sizes().await,
        }
    }

    /// How many rows each file's deletion vector removes.
    pub(super) async fn deleted_rows(&self) -> Result<Int64Array> {
        let deleted =
            |file: &Arc<DataFile>| Some(file.deletion_vector.as_ref()?.cardinality as i64);
        match &self.source {
            Source::Listed(files) => Ok(files.iter().map(deleted).collect()),
            Source::Checkpoint(stretch) => stretch.deleted_rows().await,
        }
    }

    /// The files that have the tag `key`.
    pub async fn tagged(&self, key: &str) -> Result<BooleanBuffer> {
        match &self.source {
            Source::Listed(files) => Ok(files.iter().map(|file| file.has_tag(key)).collect()),
            Source::Checkpoint(stretch) => stretch.tagged(key).await,
        }
    }

    pub async fn files(&self, rows: &BooleanBuffer) -> Result<Vec<Arc<DataFile>>> {
        match &self.source {
            Source::Listed(files) => Ok(rows.set_indices().map(|row| files[row].clone()).collect()),
            Source::Checkpoint(stretch) => stretch.files(rows).await,
        }
    }
}
