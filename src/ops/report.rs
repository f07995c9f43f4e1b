//! What an operation did, as the row that SQL and the `table` command print.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch};

use super::merge::MergeReport;
use super::write::WriteReport;

impl WriteReport {
    /// The report as one row.
    pub fn to_batch(&self) -> RecordBatch {
        let counts = [
            ("numRows", self.rows),
            ("numFilesAdded", self.files_added),
            ("numFilesRemoved", self.files_removed),
            ("numBytesAdded", self.bytes_added),
        ];
        report_row(self.version, self.committed, &counts)
    }
}

impl MergeReport {
    /// The report as one row.
    pub fn to_batch(&self) -> RecordBatch {
        let counts = [
            ("numSourceRows", self.source_rows),
            ("numRowsUpdated", self.rows_updated),
            ("numRowsInserted", self.rows_inserted),
            ("numRowsCopied", self.rows_copied),
            ("numFilesAdded", self.files_added),
            ("numFilesRemoved", self.files_removed),
        ];
        report_row(self.version, self.committed, &counts)
    }
}

fn report_row(version: u64, committed: bool, counts: &[(&str, u64)]) -> RecordBatch {
    let number = |value: u64| Arc::new(Int64Array::from(vec![value as i64])) as ArrayRef;
    let head = [
        ("version", number(version)),
        ("committed", Arc::new(BooleanArray::from(vec![committed])) as _),
    ];
    let columns =
        head.into_iter().chain(counts.iter().map(|(name, count)| (*name, number(*count))));
    RecordBatch::try_from_iter(columns).expect("every column has one row")
}
