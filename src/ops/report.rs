//! What an operation did: the row that SQL and the `table` command print, and the history's metrics.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};

use super::change::statement::ChangeReport;
use super::edit::UPDATE;
use super::merge::MERGE;
use super::optimize::OptimizeReport;
use super::write::WriteReport;
use crate::commit::run::Outcome;

const BAD_RECORDS: &str = "numBadRecords";

impl Outcome {
    pub(crate) fn to_batch(self) -> RecordBatch {
        report_row(self.version, self.committed, Vec::new())
    }
}

impl WriteReport {
    /// The report as one row.
    pub fn to_batch(&self) -> RecordBatch {
        let mut counts = vec![
            ("numRows", self.rows),
            ("numFilesAdded", self.files_added),
            ("numFilesRemoved", self.files_removed),
            ("numBytesAdded", self.bytes_added),
        ];
        if let Some(replaced) = self.replaced {
            counts.extend([
                ("numRowsDeleted", replaced.rows_deleted),
                ("numRowsCopied", replaced.rows_copied),
                ("numDeletionVectors", replaced.deletion_vectors),
            ]);
        }
        counts.extend(self.bad_records.map(|count| (BAD_RECORDS, count)));
        report_row(self.version, self.committed, counts)
    }
}

/// A count's printed name, its value, and Spark's names for it in a merge and elsewhere.
type Count = (&'static str, u64, [&'static str; 2]);

impl ChangeReport {
    /// Those that mean something for its operation.
    fn counts(&self) -> Vec<Count> {
        let source = ("numSourceRows", self.source_rows, ["numSourceRows"; 2]);
        let updated =
            ("numRowsUpdated", self.rows_updated, ["numTargetRowsUpdated", "numUpdatedRows"]);
        let inserted = ("numRowsInserted", self.rows_inserted, ["numTargetRowsInserted"; 2]);
        let deleted =
            ("numRowsDeleted", self.rows_deleted, ["numTargetRowsDeleted", "numDeletedRows"]);
        let mut counts = match self.operation {
            MERGE => vec![source, updated, inserted, deleted],
            UPDATE => vec![updated],
            _ => vec![deleted],
        };
        counts.extend([
            ("numRowsCopied", self.rows_copied, ["numTargetRowsCopied", "numCopiedRows"]),
            ("numFilesAdded", self.files_added, ["numTargetFilesAdded", "numAddedFiles"]),
            ("numFilesRemoved", self.files_removed, ["numTargetFilesRemoved", "numRemovedFiles"]),
            (
                "numDeletionVectors",
                self.deletion_vectors,
                ["numTargetDeletionVectorsAdded", "numDeletionVectorsAdded"],
            ),
        ]);
        counts
    }

    /// The report as one row.
    pub fn to_batch(&self) -> RecordBatch {
        let counts = self.counts().into_iter().map(|(name, count, _)| (name, count));
        let bad_records = self.bad_records.map(|count| (BAD_RECORDS, count));
        report_row(self.version, self.committed, counts.chain(bad_records).collect())
    }

    pub(super) fn metrics(&self) -> Vec<(&'static str, u64)> {
        let name = usize::from(self.operation != MERGE);
        self.counts().into_iter().map(|(_, count, names)| (names[name], count)).collect()
    }
}

impl OptimizeReport {
    /// The report as one row.
    pub fn to_batch(&self) -> RecordBatch {
        let counts = vec![
            ("numFilesAdded", self.files_added),
            ("numFilesRemoved", self.files_removed),
            ("numBytesAdded", self.bytes_added),
            ("numBytesRemoved", self.bytes_removed),
            ("numRowsPurged", self.rows_purged),
            ("numFilesSkipped", self.files_skipped),
        ];
        report_row(self.version, self.committed, counts)
    }
}

pub(crate) fn report_row(version: u64, committed: bool, counts: Vec<(&str, u64)>) -> RecordBatch {
    counts_row(Some(version), committed, counts)
}

/// Files have no version.
pub(crate) fn counts_row(
    version: Option<u64>,
    committed: bool,
    counts: Vec<(&str, u64)>,
) -> RecordBatch {
    let number = |value: u64| Arc::new(Int64Array::from(vec![value as i64])) as ArrayRef;
    let head = version
        .map(|version| ("version", number(version)))
        .into_iter()
        .chain([("committed", Arc::new(BooleanArray::from(vec![committed])) as _)]);
    let columns = head.chain(counts.into_iter().map(|(name, count)| (name, number(count))));
    RecordBatch::try_from_iter(columns).expect("every column has one row")
}
