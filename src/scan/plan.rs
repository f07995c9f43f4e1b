//! The files that a scan must read, and why it can skip the others.

use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::predicate::Predicate;
use super::prune::Pruner;
use crate::error::Result;
use crate::format::action::DataFile;
use crate::format::mapping::Mapping;
use crate::format::schema::{Field, Schema};

use crate::format::{Version, partition, stats_json};
use crate::log::replay::FileIndex;
use crate::log::snapshot::Snapshot;
use crate::storage::task;

/// The work of reading a table: which files, for which columns. It serializes with `serde`, so
/// its splits can go to other processes.
///
/// The splits hold every row that meets the predicate, and may hold others: a reader still filters.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ScanPlan {
    /// The table's root, against which the splits' paths resolve.
    pub table_url: String,
    /// The version that is read.
    pub version: Version,
    /// The columns that were asked for. Files have them under their [`Field::stored_name`].
    pub schema: Schema,
    /// Whether a file's columns must instead be matched by [`Field::id`].
    #[serde(default)]
    pub matches_by_id: bool,
    /// All the partition columns. Their values are in the splits, not in the files.
    pub partition_schema: Schema,
    /// The files to read.
    pub splits: Vec<Split>,
    /// The number of files in the table.
    pub table_files: usize,
    /// What each condition of the predicate skipped, in the order applied.
    pub steps: Vec<PruningStep>,
}

/// A unit of work: one file, with its partition values and deletion vector.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Split {
    /// The file's entry in the log.
    pub file: Arc<DataFile>,
}

/// What one condition of a predicate ruled out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PruningStep {
    /// What the condition was checked against.
    pub method: PruningMethod,
    /// The condition, for people to read.
    pub condition: String,
    /// Files that earlier steps kept and this one skipped.
    pub files_skipped: usize,
    /// Files that it kept, and that lack the bounds that it needs.
    pub files_without_statistics: usize,
}

/// What a condition is checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum PruningMethod {
    /// Partition values, or the bucket that a file is tagged with.
    Partition,
    /// The minimum, maximum and NULL count that the log has for each file.
    Statistics,
    /// Nothing: only the rows themselves can decide it.
    None,
}

impl ScanPlan {
    /// The typed partition values, a row per split.
    pub fn partition_values(&self) -> Result<RecordBatch> {
        partition::values_of(&self.files(), &self.partition_schema.fields)
    }

    /// How many files `method` skipped.
    pub fn files_skipped_by(&self, method: PruningMethod) -> usize {
        self.steps.iter().filter(|step| step.method == method).map(|step| step.files_skipped).sum()
    }

    pub(crate) fn files(&self) -> Vec<Arc<DataFile>> {
        self.splits.iter().map(|split| split.file.clone()).collect()
    }
}

impl Split {
    /// The number of rows that are not deleted, if the log has it.
    pub fn num_records(&self) -> Option<u64> {
        stats_json::live_records(&self.file)
    }
}

/// Configures a [`ScanPlan`]. Made by [`Snapshot::scan`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Scan {
    snapshot: Snapshot,
    columns: Option<Vec<String>>,
    predicate: Predicate,
}

impl Snapshot {
    /// Starts planning a read of this version. No query engine is involved.
    pub fn scan(&self) -> Scan {
        Scan { snapshot: self.clone(), columns: None, predicate: Predicate::Constant(true) }
    }
}

impl Scan {
    /// Asks for these columns only.
    pub fn select(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Skips the files in which no row can meet `predicate`. Several filters must all be met.
    pub fn filter(self, predicate: Predicate) -> Self {
        Self { predicate: self.predicate.and(predicate), ..self }
    }

    /// Prunes, reading only the partition values and statistics that the predicate names.
    pub async fn plan(self) -> Result<ScanPlan> {
        let Self { snapshot, columns, predicate } = self;
        let definition = snapshot.definition();
        let named = |error: crate::Error| error.in_table(&snapshot.storage().name);
        let schema = match columns {
            Some(names) => {
                let fields = names.iter().map(|name| definition.schema.require(name).cloned());
                Schema::new(fields.collect::<Result<Vec<Field>>>().map_err(named)?)
            }
            None => definition.schema.clone(),
        };
        let pruner = Arc::new(Pruner::new(predicate, definition.clone()).map_err(named)?);
        let (table_files, splits, steps) =
            snapshot.with_files(|index| prune_all(index, pruner.clone())).await?;
        tracing::debug!(files = splits.len(), of = table_files, "planned a scan");
        Ok(ScanPlan {
            table_url: snapshot.storage().url().to_owned(),
            version: snapshot.version(),
            schema,
            matches_by_id: definition.mapping == Mapping::Id,
            partition_schema: Schema::new(definition.partition_fields.clone()),
            splits,
            table_files,
            steps,
        })
    }
}

async fn prune_all(
    index: Arc<FileIndex>,
    pruner: Arc<Pruner>,
) -> Result<(usize, Vec<Split>, Vec<PruningStep>)> {
    let (mut splits, mut totals) = (Vec::new(), pruner.steps.clone());
    let in_parallel = index.sets.len() > 1;
    let prune = |live| {
        let pruner = pruner.clone();
        let work = async move { pruner.keep(live).await };
        async move { if in_parallel { task::spawn(work).await } else { work.await } }
    };
    let mut pruned = stream::iter(index.sets.clone()).map(prune).buffered(task::cores());
    while let Some((files, steps)) = pruned.try_next().await? {
        splits.extend(files.into_iter().map(|file| Split { file }));
        for (total, step) in totals.iter_mut().zip(steps) {
            total.files_skipped += step.files_skipped;
            total.files_without_statistics += step.files_without_statistics;
        }
    }
    Ok((index.len(), splits, totals))
}
