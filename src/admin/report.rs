//! What the administrative operations did, and the rows that SQL and the `table` command print.

use arrow::array::RecordBatch;
use serde_json::json;

use super::repair::RepairReport;
use super::vacuum::VacuumReport;
use crate::commit::run::Outcome;
use crate::commit::staged::Staged;
use crate::error::Result;
use crate::format::Version;
use crate::format::action::total_size;
use crate::format::schema::Schema;
use crate::ops::report::report_row;

/// What a restore, a clone or a conversion did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FilesReport {
    /// The version that it committed, or else the version that it found.
    pub version: Version,
    /// False if there was nothing to do.
    pub committed: bool,
    /// Files that the table got.
    pub files_added: u64,
    /// Their size.
    pub bytes_added: u64,
    /// Files that it lost.
    pub files_removed: u64,
    /// Their size.
    pub bytes_removed: u64,
}

impl FilesReport {
    pub(super) fn of(staged: &Staged) -> Self {
        Self {
            files_added: staged.adds.len() as u64,
            bytes_added: total_size(&staged.adds),
            files_removed: staged.removes.len() as u64,
            bytes_removed: total_size(&staged.removes),
            ..Self::default()
        }
    }

    pub(super) fn ended(self, Outcome { version, committed }: Outcome) -> Self {
        Self { version, committed, ..if committed { self } else { Self::default() } }
    }

    /// The report as one row.
    pub fn to_batch(&self) -> RecordBatch {
        let counts = vec![
            ("numFilesAdded", self.files_added),
            ("numFilesRemoved", self.files_removed),
            ("numBytesAdded", self.bytes_added),
            ("numBytesRemoved", self.bytes_removed),
        ];
        report_row(self.version, self.committed, counts)
    }
}

impl VacuumReport {
    /// The report as one row.
    pub fn to_batch(&self) -> RecordBatch {
        let counts =
            vec![("numFilesDeleted", self.files.len() as u64), ("numBytesDeleted", self.bytes())];
        report_row(self.version, self.committed, counts)
    }

    /// A row for each file.
    pub fn files_to_batch(&self) -> Result<RecordBatch> {
        let files =
            self.files.iter().map(|file| json!({"path": file.path, "sizeInBytes": file.size}));
        Schema::from_ddl("path STRING, sizeInBytes LONG")?.batch_of(files)
    }
}

impl RepairReport {
    /// The report as one row.
    pub fn to_batch(&self) -> RecordBatch {
        let rows = self.files.iter().filter_map(|lost| lost.rows).sum();
        report_row(
            self.version,
            self.committed,
            vec![("numFilesRemoved", self.files.len() as u64), ("numRowsLost", rows)],
        )
    }

    /// A row for each file.
    pub fn files_to_batch(&self) -> Result<RecordBatch> {
        let files = self.files.iter().map(|lost| {
            json!({
                "path": lost.file.decoded_path(),
                "missing": lost.missing,
                "sizeInBytes": lost.file.size,
                "numRecords": lost.rows,
                "partitionValues": lost.file.partition_values,
            })
        });
        let columns = "path STRING, missing STRING, sizeInBytes LONG, numRecords LONG, partitionValues MAP<STRING, STRING>";
        Schema::from_ddl(columns)?.batch_of(files)
    }
}
