//! An overwrite of only the rows that meet a condition: a delete and an append in one commit.

use std::sync::Arc;

use arrow::array::RecordBatch;

use datafusion::datasource::empty::EmptyTable;
use futures::StreamExt;
use futures::future::BoxFuture;

use super::change::scope::Names;
use super::change::statement::{ChangeReport, Finder, may_read};
use super::edit::Edit;
use super::write::WriteReport;
use super::write_statement::WriteStatement;
use crate::commit::run::{self, Outcome, Statement};
use crate::commit::staged::{AppVersion, Staged};
use crate::engine::catalog::Relation;
use crate::engine::condition::Condition;
use crate::engine::fragment::Sql;
use crate::engine::layout::{as_stored, engine_schema};
use crate::engine::planner::Planner;
use crate::error::{Error, Result};
use crate::format::cast::describe_row;
use crate::format::definition::Definition;
use crate::format::schema::Field;
use crate::log::Log;
use crate::log::file_rows::FileRows;
use crate::log::snapshot::Snapshot;
use crate::write::conform::{conform, in_layout};
use crate::write::source::Source;

/// `source`, which fails at the first row that does not meet `condition`.
pub(super) async fn within(
    log: &Log,
    source: Source,
    definition: &Arc<Definition>,
    condition: &Sql,
) -> Result<Source> {
    let (names, columns) = (Names::new(log), definition.schema.clone());
    let layout = engine_schema(&columns.fields.iter().map(Field::relaxed).collect::<Vec<_>>());
    let rows =
        Relation { table: Arc::new(EmptyTable::new(layout.clone())), columns: columns.clone() };
    let mut planner = Planner::new(&names.catalog, None)?;
    let (test, _) = Condition::on_rows(
        &mut planner,
        (&Sql::name(&names.target), rows),
        condition,
        "replaceWhere",
    )
    .await?;

    let (table, condition, mut rows_seen) = (definition.clone(), condition.to_string(), 0);
    let mut check = move |batch: RecordBatch| {
        let met = test.is_true(&as_stored(in_layout(&batch, &layout)?, &table)?)?;
        if let Some(row) = (!met.values()).set_indices().next() {
            return Err(Error::invalid(format!(
                "row {} of the data ({}) is outside replaceWhere ({condition}); filter the data, \
                 or widen the condition",
                rows_seen + row + 1,
                describe_row(&batch, row)
            )));
        }
        rows_seen += batch.num_rows();
        Ok(batch)
    };

    Ok(Source::new(
        columns,
        conform(source, definition.clone()).map(move |batch| check(batch?)).boxed(),
    ))
}

pub(super) async fn run(
    log: &Log,
    append: WriteStatement<'_>,
    condition: Sql,
    app: Option<&AppVersion>,
) -> Result<WriteReport> {
    let delete = Edit::delete(Names::new(log), condition);
    let (replaced, written) = Default::default();
    let mut statement = Replace { append, delete, replaced, written };
    let outcome = run::on_latest(log, app, &mut statement).await;
    let Replace { append, replaced, written, .. } = statement;
    if Outcome::is_certainly_absent(&outcome) {
        log.storage.discard(written).await;
    }
    let is_dry_run = append.is_dry_run();
    let report = append.report(outcome).await?;
    let replaced = if report.committed || is_dry_run { replaced } else { ChangeReport::default() };
    Ok(WriteReport {
        files_added: report.files_added + replaced.files_added,
        files_removed: replaced.files_removed,
        replaced: Some(replaced),
        ..report
    })
}

struct Replace<'a> {
    append: WriteStatement<'a>,
    delete: Edit,
    /// The counts and the files of the latest attempt's delete.
    replaced: ChangeReport,
    written: Vec<String>,
}

impl Statement for Replace<'_> {
    fn stage<'a>(
        &'a mut self,
        snapshot: Option<Snapshot>,
        conflict: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Option<Staged>>> {
        Box::pin(async move {
            let staged = self.append.stage(snapshot.clone(), conflict).await?;
            let mut staged = staged.expect("an overwrite always has a change");
            let is_dry_run = self.append.is_dry_run();
            if let Some(snapshot) = snapshot {
                snapshot.storage().discard(std::mem::take(&mut self.written)).await;
                let changes =
                    self.delete.find(&snapshot, &mut staged).await?.prepare(&mut staged).await?;
                self.replaced = match is_dry_run {
                    true => changes.report,
                    false => changes.write(&mut staged, &mut self.written).await?,
                };
                staged.metrics.extend(self.replaced.metrics());
            }
            Ok((!is_dry_run).then_some(staged))
        })
    }

    fn reads_any(&mut self, rows: Vec<FileRows>) -> BoxFuture<'_, bool> {
        Box::pin(
            async move { self.append.reads_own_table() || may_read(&mut self.delete, rows).await },
        )
    }
}
