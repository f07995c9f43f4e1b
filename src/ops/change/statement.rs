//! Takes a statement that changes rows through the commit loop.

use futures::future::BoxFuture;

use super::row_changes::RowChanges;
use crate::commit::run::{self, Outcome, Statement};
use crate::commit::staged::{AppVersion, Staged};
use crate::error::Result;
use crate::format::Version;
use crate::format::features::Change;
use crate::log::file_rows::FileRows;
use crate::log::snapshot::Snapshot;
use crate::log::{Log, no_table};

/// What a delete, an update or a merge did, or in a dry run would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChangeReport {
    /// The version that it committed, or else the version that it found.
    pub version: Version,
    /// False in a dry run, if no row changed, or if its application transaction was already
    /// committed.
    pub committed: bool,
    /// Rows in a merge's source.
    pub source_rows: u64,
    /// Rows added.
    pub rows_inserted: u64,
    /// Rows given new values.
    pub rows_updated: u64,
    /// Rows deleted.
    pub rows_deleted: u64,
    /// Unchanged rows that were rewritten, because they shared a file with a changed one.
    pub rows_copied: u64,
    /// Data files written. A dry run writes none.
    pub files_added: u64,
    /// Files that were rewritten, or lost all their rows.
    pub files_removed: u64,
    /// Files that stay, under a new deletion vector.
    pub deletion_vectors: u64,
    /// See [`WriteReport::bad_records`](crate::WriteReport::bad_records).
    pub bad_records: Option<u64>,
    pub(crate) operation: &'static str,
}

/// The part of a statement that knows which rows it changes.
pub(crate) trait Finder: Send {
    /// The name in the table's history.
    fn operation(&self) -> &'static str;

    /// Decides the changes to `snapshot`. It records what it read in `staged`, and may change the
    /// definition there.
    fn find<'a>(
        &'a mut self,
        snapshot: &'a Snapshot,
        staged: &'a mut Staged,
    ) -> BoxFuture<'a, Result<RowChanges>>;

    /// Whether the last [`find`](Self::find) would have gone differently with or without `rows`.
    fn reads_any(&mut self, rows: Vec<FileRows>) -> BoxFuture<'_, Result<bool>>;

    fn source_rows(&self) -> u64 {
        0
    }
}

/// How a statement is to end.
#[derive(Clone, Default)]
pub(crate) struct Commit {
    pub app: Option<AppVersion>,
    pub dry_run: bool,
}

/// A rerun shows any failure that matters.
pub(crate) async fn may_read(finder: &mut dyn Finder, rows: Vec<FileRows>) -> bool {
    let answer = finder.reads_any(rows).await;
    answer
        .inspect_err(|error| tracing::debug!(%error, "could not test the changed rows"))
        .unwrap_or(true)
}

pub(crate) async fn run(
    log: &Log,
    finder: &mut dyn Finder,
    commit: Commit,
) -> Result<ChangeReport> {
    let (report, written) = Default::default();
    let mut statement = ChangeStatement { finder, commit: &commit, report, written };
    let outcome = run::on_latest(log, commit.app.as_ref(), &mut statement).await;
    if Outcome::is_certainly_absent(&outcome) {
        log.storage.discard(statement.written).await;
    }
    let Outcome { version, committed } = log.named(outcome)?;
    if committed {
        crate::ops::optimize::compact_after(log, version).await;
    }
    // An earlier attempt may have counted what another writer has since committed.
    let is_counted = committed || commit.dry_run;
    let report = if is_counted { statement.report } else { ChangeReport::default() };
    let (operation, source_rows) = (finder.operation(), finder.source_rows());
    Ok(ChangeReport { version, committed, operation, source_rows, ..report })
}

struct ChangeStatement<'a> {
    finder: &'a mut dyn Finder,
    commit: &'a Commit,
    /// The counts and the files of the latest attempt.
    report: ChangeReport,
    written: Vec<String>,
}

impl Statement for ChangeStatement<'_> {
    fn stage<'a>(
        &'a mut self,
        snapshot: Option<Snapshot>,
        _conflict: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Option<Staged>>> {
        Box::pin(async move {
            let (snapshot, operation) = (snapshot.ok_or_else(no_table)?, self.finder.operation());
            snapshot.storage().discard(std::mem::take(&mut self.written)).await;
            snapshot.definition().check_write(Change::Append)?;
            let mut staged =
                Staged::new(Some(snapshot.clone()), snapshot.definition().clone(), operation);
            let changes =
                self.finder.find(&snapshot, &mut staged).await?.prepare(&mut staged).await?;
            self.report = changes.report;
            if self.commit.dry_run || (changes.is_empty() && self.commit.app.is_none()) {
                return Ok(None);
            }
            self.report = changes.write(&mut staged, &mut self.written).await?;
            let source_rows = self.finder.source_rows();
            staged.metrics = ChangeReport { operation, source_rows, ..self.report }.metrics();
            Ok(Some(staged))
        })
    }

    fn reads_any(&mut self, rows: Vec<FileRows>) -> BoxFuture<'_, bool> {
        Box::pin(async move { may_read(self.finder, rows).await })
    }
}
