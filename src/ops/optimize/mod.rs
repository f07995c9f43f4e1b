//! OPTIMIZE: rewrites files so that they are larger, ordered or free of deleted rows.

mod curve;
mod order;
mod plan;
mod rewrite;
mod statement;

use std::future::IntoFuture;
use std::sync::Arc;

use futures::future::BoxFuture;

use self::statement::Optimizing;
use crate::commit::run::{self, Outcome};
use crate::error::Result;
use crate::format::Version;
use crate::format::schema::ColumnPath;
use crate::log::Log;
use crate::log::commit_file::CommitFile;
use crate::scan::partition_set::PartitionSet;
use crate::scan::predicate::{Column, Predicate};

type Observer = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// Rewrites files without changing any row, in one commit. Made by
/// [`Table::optimize`](crate::Table::optimize).
///
/// It packs small files into large ones, or in a clustered table clusters the files that are new.
/// Files that another writer changes meanwhile are done again, and in the end left as they are.
///
/// ```
/// # use lakebed::{FileReader, Options, Table};
/// # #[tokio::main] async fn main() -> lakebed::Result<()> {
/// # let directory = tempfile::tempdir()?;
/// # let table = Table::at(directory.path(), Options::default())?;
/// for _ in 0..3 {
///     table.append(FileReader::new(["examples/orders.csv"]).load().await?).await?;
/// }
/// let report = table.optimize().zorder_by(["city", "total"]).await?;
/// assert_eq!((report.files_removed, report.files_added), (3, 1));
/// # Ok(()) }
/// ```
#[must_use = "nothing is rewritten until this is awaited"]
pub struct Optimize {
    log: Arc<Log>,
    request: Request,
}

#[derive(Default)]
struct Request {
    filters: Vec<String>,
    zorder_by: Vec<ColumnPath>,
    is_purge: bool,
    is_full: bool,
    unpartitions: bool,
    target_bytes: Option<u64>,
    is_dry_run: bool,
    /// After a write: the partitions that it wrote.
    automatic: Option<Predicate>,
    observer: Option<Observer>,
}

/// What an optimize did, or in a dry run would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct OptimizeReport {
    /// The version that it committed, or else the version that it found.
    pub version: Version,
    /// False in a dry run, or if there was nothing to do.
    pub committed: bool,
    /// Files that were rewritten.
    pub files_removed: u64,
    /// Their size.
    pub bytes_removed: u64,
    /// Files that took their place. A dry run writes none.
    pub files_added: u64,
    /// Their size.
    pub bytes_added: u64,
    /// Deleted rows that the new files no longer hold.
    pub rows_purged: u64,
    /// Files that were left as they are, because other writers kept changing them or their neighbours.
    pub files_skipped: u64,
}

impl Optimize {
    pub(crate) fn new(log: Arc<Log>) -> Self {
        Self { log, request: Request::default() }
    }

    /// Takes only the files that may hold rows which meet a SQL condition.
    pub fn filter(mut self, condition: impl Into<String>) -> Self {
        self.request.filters.push(condition.into());
        self
    }

    /// Orders each partition so that a filter on any of these columns skips most of it.
    pub fn zorder_by(mut self, columns: impl IntoIterator<Item = impl Into<Column>>) -> Self {
        self.request.zorder_by = columns.into_iter().map(|column| column.into().path).collect();
        self
    }

    /// Takes just the files that still hold deleted rows or dropped columns.
    pub fn purge(mut self, on: bool) -> Self {
        self.request.is_purge = on;
        self
    }

    /// Takes every file, as after a change of the clustering or Bloom filter columns.
    pub fn full(mut self, on: bool) -> Self {
        self.request.is_full = on;
        self
    }

    /// Rewrites every file so that the table is clustered by its partition columns, and no longer
    /// partitioned. All else in its definition stays. Concurrent writers run again, as after any
    /// change of a definition.
    pub fn unpartition(mut self, on: bool) -> Self {
        self.request.unpartitions = on;
        self
    }

    /// The size of the new files, in place of `delta.targetFileSize`.
    pub fn target_file_size(mut self, bytes: u64) -> Self {
        self.request.target_bytes = Some(bytes.max(1));
        self
    }

    /// Counts the files that would be rewritten, and neither writes nor commits anything.
    pub fn dry_run(mut self, on: bool) -> Self {
        self.request.is_dry_run = on;
        self
    }

    /// Calls `observe` with the rows rewritten so far, and the rows to rewrite.
    pub fn on_progress(mut self, observe: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        self.request.observer = Some(Arc::new(observe));
        self
    }
}

async fn optimize(log: &Log, request: Request) -> Result<OptimizeReport> {
    let mut statement = Optimizing::new(request);
    let outcome = run::on_latest(log, None, &mut statement).await;
    if Outcome::is_certainly_absent(&outcome) {
        statement.discard(&log.storage).await;
    }
    Ok(statement.report(log.named(outcome)?))
}

impl IntoFuture for Optimize {
    type Output = Result<OptimizeReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { optimize(&self.log, self.request).await })
    }
}

/// Compacts the partitions that `version` wrote, if the table asks for that. The write has
/// succeeded whatever becomes of this.
pub(super) async fn compact_after(log: &Log, version: Version) {
    let Some(table) = log.newest_definition().filter(|table| table.properties.compacts_itself)
    else {
        return;
    };
    let compact = async {
        let commit = CommitFile::read(&log.storage, version).await?;
        let Some(commit) = commit.filter(|commit| !commit.actions.adds.is_empty()) else {
            return Ok(());
        };
        let written = match table.partition_fields.is_empty() {
            true => Predicate::Constant(true),
            false => {
                Predicate::Partitions(Arc::new(PartitionSet::of(&commit.actions.adds, &table)?))
            }
        };
        optimize(log, Request { automatic: Some(written), ..Request::default() }).await.map(drop)
    };
    if let Err(error) = log.named(Box::pin(compact).await) {
        tracing::warn!("{error}; version {version} is committed, but its files were not compacted");
    }
}
