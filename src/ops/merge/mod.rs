//! Upsert: update the rows whose key is in the source, and insert the rest of the source.

mod matching;
mod source_rows;

use std::future::IntoFuture;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;

use self::matching::Matcher;
use self::source_rows::SourceRows;
use super::input::Input;
use super::row_changes::RowChanges;
use super::{json_list, names};
use crate::commit::run::{self, Outcome, Statement};
use crate::commit::staged::{AppVersion, Staged};
use crate::error::{Error, Result};
use crate::format::Version;
use crate::format::features::Change;
use crate::log::snapshot::Snapshot;
use crate::log::{Log, no_table};
use crate::write::Written;
use crate::write::source::Source;

/// What a merge did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergeReport {
    /// The version that it committed, or else the version that it found.
    pub version: Version,
    /// False if no row changed, or its application transaction was already committed.
    pub committed: bool,
    /// Rows in the source.
    pub source_rows: u64,
    /// Rows of the table that took a source row's values.
    pub rows_updated: u64,
    /// Source rows that were added.
    pub rows_inserted: u64,
    /// Unchanged rows that were rewritten, because they shared a file with an updated one.
    pub rows_copied: u64,
    /// Files written.
    pub files_added: u64,
    /// Files replaced.
    pub files_removed: u64,
}

/// Merges rows into a table by key, in one commit. Made by [`Table::merge`](crate::Table::merge).
///
/// The source must have exactly the table's columns, and is held in memory. As in SQL, a NULL key
/// matches nothing, and two source rows for one row of the table are an error.
#[must_use = "a merge does nothing until it is awaited"]
pub struct Merge {
    log: Arc<Log>,
    input: Input,
    keys: Vec<String>,
    update: bool,
    insert: bool,
    app: Option<AppVersion>,
}

impl Merge {
    pub(crate) fn new(log: Arc<Log>, source: Source) -> Self {
        Self {
            input: Input::new(source, &log),
            log,
            keys: Vec::new(),
            update: false,
            insert: false,
            app: None,
        }
    }

    /// The columns that must be equal for a source row to match a row of the table.
    pub fn on(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { keys: names(columns), ..self }
    }

    /// Gives each matched row of the table all the values of its source row.
    pub fn update_all(self) -> Self {
        Self { update: true, ..self }
    }

    /// Adds each source row that matches none.
    pub fn insert_all(self) -> Self {
        Self { insert: true, ..self }
    }

    /// Makes the merge do nothing if `app_id` has already committed `version` or a later one.
    pub fn app_transaction(self, app_id: impl Into<String>, version: i64) -> Self {
        Self { app: Some((app_id.into(), version)), ..self }
    }

    async fn run(self) -> Result<MergeReport> {
        if self.keys.is_empty() {
            return Err(Error::invalid("a merge needs the columns to match on"));
        }
        if !self.update && !self.insert {
            return Err(Error::invalid("a merge needs update_all, insert_all or both"));
        }
        let (log, app) = (self.log.clone(), self.app.clone());
        let mut statement = MergeStatement {
            merge: self,
            rows: None,
            written: Written::default(),
            report: MergeReport::default(),
        };
        let outcome = run::run(&log, run::latest(&log).await?, app.as_ref(), &mut statement).await;
        if Outcome::is_certainly_absent(&outcome) {
            statement.written.discard(&log.storage).await;
        }
        let (Outcome { version, committed }, report) = (outcome?, statement.report);
        let counts = if committed {
            report
        } else {
            MergeReport { source_rows: report.source_rows, ..MergeReport::default() }
        };
        Ok(MergeReport { version, committed, ..counts })
    }
}

impl IntoFuture for Merge {
    type Output = Result<MergeReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let log = self.log.clone();
        Box::pin(async move { log.named(self.run().await) })
    }
}

struct MergeStatement {
    merge: Merge,
    rows: Option<Arc<SourceRows>>,
    /// The files and counts of the latest attempt.
    written: Written,
    report: MergeReport,
}

impl MergeStatement {
    async fn source_rows(&mut self, snapshot: &Snapshot) -> Result<Arc<SourceRows>> {
        if let Some(source) = self.merge.input.take_for(Some(snapshot)).await? {
            self.rows = Some(Arc::new(
                SourceRows::load(source, snapshot.definition(), &self.merge.keys).await?,
            ));
        }
        self.rows.clone().filter(|rows| rows.schema == *snapshot.schema()).ok_or_else(|| {
            Error::conflict(format!(
                "its schema changed during the merge (it is now: {}); nothing was committed",
                snapshot.schema()
            ))
        })
    }
}

#[async_trait]
impl Statement for MergeStatement {
    async fn stage(
        &mut self,
        snapshot: Option<Snapshot>,
        _conflict: Option<&str>,
    ) -> Result<Option<Staged>> {
        let snapshot = snapshot.ok_or_else(no_table)?;
        let (update, insert) = (self.merge.update, self.merge.insert);
        std::mem::take(&mut self.written).discard(snapshot.storage()).await;
        snapshot.definition().check_write(Change::Append)?;
        let source = self.source_rows(&snapshot).await?;

        let mut staged =
            Staged::new(Some(snapshot.clone()), snapshot.definition().clone(), "MERGE");
        let candidates = staged.read(&snapshot, source.key_predicate.clone()).await?.files();
        self.merge.input.record_reads(&mut staged, &snapshot).await?;
        let matcher = Matcher { snapshot: &snapshot, candidates: &candidates, source: &source };
        let (updates, matched_rows) = match update {
            true => matcher.pairs().await.map(|pairs| (pairs, Vec::new()))?,
            false => (Vec::new(), matcher.source_rows().await?),
        };
        let updated_from = || updates.iter().map(|found| found.source_row);
        let mut is_matched = vec![false; source.len()];
        updated_from().chain(matched_rows).for_each(|row| is_matched[row] = true);

        let mut changes = RowChanges::default();
        for in_file in updates.chunk_by(|a, b| a.file == b.file) {
            changes.removed.push((
                candidates[in_file[0].file].clone(),
                in_file.iter().map(|found| found.row).collect(),
            ));
        }
        let added: Vec<usize> = updated_from()
            .chain((0..source.len()).filter(|&row| insert && !is_matched[row]))
            .collect();
        self.report = MergeReport { source_rows: source.len() as u64, ..MergeReport::default() };
        if added.is_empty() && self.merge.app.is_none() {
            return Ok(None);
        }
        if !updates.is_empty() {
            snapshot.definition().check_write(Change::RewriteRows)?;
        }
        changes.added = source.take(&added)?;
        self.written = changes.apply(&snapshot, &mut staged).await?;

        let report = &mut self.report;
        report.rows_updated = updates.len() as u64;
        report.rows_inserted = (added.len() - updates.len()) as u64;
        report.rows_copied = self.written.rows - added.len() as u64;
        (report.files_added, report.files_removed) =
            (staged.adds.len() as u64, staged.removes.len() as u64);
        describe(&mut staged, &self.merge, &source, report);
        Ok(Some(staged))
    }
}

/// Records the merge in the history, under the names that Spark uses.
fn describe(staged: &mut Staged, merge: &Merge, source: &SourceRows, report: &MergeReport) {
    let clause = |present: bool, action: &str| {
        if present { format!(r#"[{{"actionType":"{action}"}}]"#) } else { "[]".into() }
    };
    let equalities: Vec<_> =
        source.keys.iter().map(|key| format!("target.{key} = source.{key}")).collect();
    staged.parameters = vec![
        ("predicate", json_list(&[equalities.join(" AND ")])),
        ("matchedPredicates", clause(merge.update, "update")),
        ("notMatchedPredicates", clause(merge.insert, "insert")),
    ];
    staged.metrics = vec![
        ("numSourceRows", report.source_rows),
        ("numTargetRowsUpdated", report.rows_updated),
        ("numTargetRowsInserted", report.rows_inserted),
        ("numTargetRowsCopied", report.rows_copied),
        ("numTargetFilesAdded", report.files_added),
        ("numTargetFilesRemoved", report.files_removed),
    ];
}
