//! VACUUM: deletes the files that no retained version needs.

use std::future::IntoFuture;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, ready};

use super::commit;
pub use super::garbage::Garbage;
use super::garbage::Survey;
use crate::commit::staged::Staged;
use crate::error::{Error, Result};
use crate::format::Version;
use crate::format::definition::Definition;
use crate::format::features::Change;
use crate::format::properties::FILE_RETENTION;
use crate::format::property_values::parse_interval_ms;
use crate::log::commit_file::CommitFile;
use crate::log::references::visit_commit;
use crate::log::snapshot::Snapshot;
use crate::log::{AsOf, Log, no_table};
use crate::table::Table;

/// Deletes data, change and deletion vector files that have expired or were never committed. Made
/// by [`Table::vacuum`].
///
/// Every version that was the latest at some time within the retention period stays whole. Other
/// files in the folder, and other tables there, are left alone.
///
/// ```
/// # use lakebed::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let directory = tempfile::tempdir()?;
/// # let table = Table::at(directory.path(), Options::default())?;
/// # let orders = FileReader::new(["examples/orders.csv"]).load().await?;
/// # table.append(orders).await?;
/// table.truncate().await?;
/// // The version before is still within the week that a table keeps by default.
/// assert!(table.vacuum().await?.files.is_empty());
/// # Ok(()) }
/// ```
#[must_use = "nothing is deleted until this is awaited"]
pub struct Vacuum {
    log: Arc<Log>,
    retention: Option<Duration>,
    is_forced: bool,
    is_dry_run: bool,
}

/// What a vacuum deleted, or in a dry run would delete.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct VacuumReport {
    /// The last version that it committed, or else the version that it found.
    pub version: Version,
    /// False in a dry run, or if there was nothing to delete.
    pub committed: bool,
    /// In the order of their paths.
    pub files: Vec<Garbage>,
    /// Uncommitted files of the last hour, which stay since their writers may be running.
    pub files_spared: u64,
}

impl Table {
    /// Deletes the files that no version within the retention period needs.
    pub fn vacuum(&self) -> Vacuum {
        Vacuum { log: self.log().clone(), retention: None, is_forced: false, is_dry_run: false }
    }
}

impl VacuumReport {
    /// The size of [`Self::files`].
    pub fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }
}

/// The table's own retention. The default might delete what the author of a bad value meant to keep.
pub(super) fn own_retention_ms(table: &Definition) -> Result<i64> {
    match table.metadata.configuration.get(FILE_RETENTION) {
        Some(text) if parse_interval_ms(text.trim()).is_none() => Err(Error::invalid(format!(
            "its property {FILE_RETENTION} is '{text}'; set it to an interval such as 'interval 7 days'"
        ))),
        _ => Ok(table.properties.deleted_file_retention_ms),
    }
}

impl Vacuum {
    /// The retention period, in place of `delta.deletedFileRetentionDuration`.
    pub fn retain(self, period: Duration) -> Self {
        Self { retention: Some(period), ..self }
    }

    /// Allows a shorter period than the table's. Readers of the versions that expire will fail.
    pub fn force(self, on: bool) -> Self {
        Self { is_forced: on, ..self }
    }

    /// Lists the files, and neither deletes nor commits anything.
    pub fn dry_run(self, on: bool) -> Self {
        Self { is_dry_run: on, ..self }
    }

    fn retention_ms(&self, table: &Definition) -> Result<i64> {
        table.check_write(Change::Append)?;
        let asked = self.retention.map(|period| period.as_millis().try_into().unwrap_or(i64::MAX));
        if let Some(asked) = asked.filter(|_| self.is_forced) {
            return Ok(asked);
        }
        let (own, hours) = (own_retention_ms(table)?, |ms: i64| ms as f64 / 3_600_000.0);
        match asked {
            Some(asked) if asked < own => Err(Error::invalid(format!(
                "{} hours is less than its retention of {} hours, so time travel and running readers \
                 would lose files; to do it anyway force it (--force, or in SQL \
                 SET spark.databricks.delta.retentionDurationCheck.enabled = false), or lower {FILE_RETENTION}",
                hours(asked),
                hours(own)
            ))),
            _ => Ok(asked.unwrap_or(own)),
        }
    }

    async fn record(&self, operation: &str, fill: impl Fn(&mut Staged) + Sync) -> Result<Version> {
        let stage = |snapshot: Option<Snapshot>| {
            ready(snapshot.ok_or_else(no_table).map(|snapshot| {
                let mut staged =
                    Staged::new(Some(snapshot.clone()), snapshot.definition().clone(), operation);
                fill(&mut staged);
                Some(staged)
            }))
        };
        Ok(commit(&self.log, stage).await?.version)
    }

    async fn run(&self) -> Result<VacuumReport> {
        let (storage, now_ms) = (&self.log.storage, self.log.storage.now_ms());
        let table = self.log.snapshot(AsOf::Latest).await?;
        let retention_ms = self.retention_ms(table.definition())?;
        let mut survey = Survey::of(&table, retention_ms, now_ms).await?;
        let sorted = survey.sort();
        let mut report = VacuumReport {
            version: table.version(),
            committed: false,
            files: sorted.garbage,
            files_spared: sorted.spared,
        };
        if self.is_dry_run || report.files.is_empty() {
            return Ok(report);
        }

        let (fence, files, bytes) = (survey.fence, report.files.len() as u64, report.bytes());
        let start = |staged: &mut Staged| {
            staged.fence = Some(fence);
            staged.parameters = vec![
                ("retentionCheckEnabled", (!self.is_forced).to_string()),
                (
                    "defaultRetentionMillis",
                    table.definition().properties.deleted_file_retention_ms.to_string(),
                ),
            ];
            staged.parameters.extend(
                self.retention.map(|_| ("specifiedRetentionMillis", retention_ms.to_string())),
            );
            staged.metrics = vec![("numFilesToDelete", files), ("sizeOfDataToDelete", bytes)];
        };
        report.version = self.record("VACUUM START", start).await?;
        report.committed = true;
        // No later commit can name a doomed file, but those that got in before the fence may.
        if report.version > table.version() + 1 {
            for version in table.version() + 1..report.version {
                let cleaned_up = || {
                    Error::conflict(
                        "the log was cleaned up meanwhile; nothing was deleted, so run it again",
                    )
                };
                let commit = CommitFile::read(storage, version).await?.ok_or_else(cleaned_up)?;
                visit_commit(&commit.actions, true, &mut |uri, need| survey.note(uri, need))?;
            }
            report.files = survey.sort().garbage;
        }
        storage.delete_walked(survey.with_companions(&report.files)).await?;

        let end = |staged: &mut Staged| {
            staged.parameters = vec![("status", "COMPLETED".into())];
            staged.metrics = vec![("numDeletedFiles", report.files.len() as u64)];
        };
        match self.log.named(self.record("VACUUM END", end).await) {
            Ok(version) => report.version = version,
            Err(error) => {
                tracing::warn!("{error}; the files are deleted, but the history does not say so")
            }
        }
        Ok(report)
    }
}

impl IntoFuture for Vacuum {
    type Output = Result<VacuumReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.log.named(self.run().await) })
    }
}
