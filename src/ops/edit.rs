//! DELETE, TRUNCATE and UPDATE: one action for the rows that meet a condition.

use std::future::IntoFuture;
use std::sync::Arc;

use futures::future::BoxFuture;

use super::change::clause::{Action, Assignment, Clause, Values};
use super::change::decide::{Candidates, Decider};
use super::change::row_changes::RowChanges;
use super::change::scope::{Names, Scope};
use super::change::statement::{self, ChangeReport, Commit, Finder};
use super::change::values::Binding;
use super::json_list;
use crate::commit::staged::Staged;
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};
use crate::format::features::Change;
use crate::format::schema::Schema;
use crate::log::Log;
use crate::log::file_rows::FileRows;
use crate::log::snapshot::Snapshot;
use crate::scan::certainty::split_covered;

pub(super) const UPDATE: &str = "UPDATE";

/// Deletes rows, in one commit. Made by [`Table::delete`](crate::Table::delete) and
/// [`Table::truncate`](crate::Table::truncate).
///
/// ```
/// # use lakebed::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let directory = tempfile::tempdir()?;
/// # let table = Table::at(directory.path(), Options::default())?;
/// # let orders = FileReader::new(["examples/orders.csv"]).load().await?;
/// # table.append(orders).await?;
/// let report = table.delete("id = 1").await?;
/// assert_eq!(report.rows_deleted, 1);
/// # Ok(()) }
/// ```
#[must_use = "a delete does nothing until it is awaited"]
pub struct Delete {
    log: Arc<Log>,
    edit: Result<Edit>,
    commit: Commit,
}

/// Gives rows new values, in one commit. Made by [`Table::update`](crate::Table::update).
///
/// ```
/// # use lakebed::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let directory = tempfile::tempdir()?;
/// # let table = Table::at(directory.path(), Options::default())?;
/// # let orders = FileReader::new(["examples/orders.csv"]).load().await?;
/// # table.append(orders).await?;
/// let report = table.update("id = 1").set("total = total * 2, status = 'paid'").await?;
/// assert_eq!(report.rows_updated, 1);
/// # Ok(()) }
/// ```
#[must_use = "an update does nothing until it is awaited"]
pub struct Update {
    log: Arc<Log>,
    condition: String,
    assignments: Vec<String>,
    commit: Commit,
}

impl Delete {
    /// Without a condition, it truncates.
    pub(crate) fn new(log: Arc<Log>, condition: Option<&str>) -> Self {
        let edit = match condition.map(Sql::parse_expression) {
            Some(condition) => condition.map(|condition| Edit::delete(Names::new(&log), condition)),
            None => Ok(Edit::truncate(Names::new(&log))),
        };
        Self { log, edit, commit: Commit::default() }
    }

    commit_settings!();
}

impl Update {
    pub(crate) fn new(log: Arc<Log>, condition: String) -> Self {
        Self { log, condition, assignments: Vec::new(), commit: Commit::default() }
    }

    /// Adds assignments in SQL, such as `total = total * 2, address.city = 'Oslo'`. Each sees the
    /// row as it was.
    pub fn set(mut self, assignments: impl Into<String>) -> Self {
        self.assignments.push(assignments.into());
        self
    }

    commit_settings!();

    fn edit(&self) -> Result<Edit> {
        let lists = self.assignments.iter().map(|text| Assignment::parse_list(text));
        let assignments = lists.collect::<Result<Vec<_>>>()?.concat();
        if assignments.is_empty() {
            return Err(Error::invalid("an update needs a column to set"));
        }
        Ok(Edit::update(
            Names::new(&self.log),
            Sql::parse_expression(&self.condition)?,
            assignments,
        ))
    }
}

impl IntoFuture for Delete {
    type Output = Result<ChangeReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            statement::run(&self.log, &mut self.log.named(self.edit)?, self.commit).await
        })
    }
}

impl IntoFuture for Update {
    type Output = Result<ChangeReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            statement::run(&self.log, &mut self.log.named(self.edit())?, self.commit).await
        })
    }
}

pub(crate) struct Edit {
    operation: &'static str,
    names: Names,
    condition: Sql,
    action: Action,
    /// Of the last attempt, if each row alone told whether that attempt read it.
    row_test: Option<Scope>,
}

impl Edit {
    pub fn delete(names: Names, condition: Sql) -> Self {
        Self { operation: "DELETE", names, condition, action: Action::Delete, row_test: None }
    }

    pub fn truncate(names: Names) -> Self {
        Self { operation: "TRUNCATE", ..Self::delete(names, Sql::always()) }
    }

    pub fn update(names: Names, condition: Sql, assignments: Vec<Assignment>) -> Self {
        let action = Action::Update(Values::Named(assignments));
        Self { operation: UPDATE, action, ..Self::delete(names, condition) }
    }

    fn rows(&self) -> Sql {
        Sql::fill("? WHERE (?)", [&self.names.target_table(), &self.condition])
    }
}

impl Finder for Edit {
    fn operation(&self) -> &'static str {
        self.operation
    }

    fn find<'a>(
        &'a mut self,
        snapshot: &'a Snapshot,
        staged: &'a mut Staged,
    ) -> BoxFuture<'a, Result<RowChanges>> {
        Box::pin(async move {
            snapshot.definition().check_write(Change::RemoveRows)?;
            let (schema, none) = (snapshot.schema(), &Schema::default());
            let binding = Binding {
                names: &self.names,
                before: schema,
                after: schema,
                source: none,
                star: none,
                evolves: false,
            };
            let decider =
                Decider::bind(&[Clause { condition: None, action: self.action.clone() }], binding)?;

            let mut scope = Scope::new(&self.names, snapshot)?;
            // A replaceWhere may name a column that its write adds.
            scope.definition = staged.definition.clone();
            let condition = scope.condition(&self.condition, None).await?;
            let predicate = scope.predicate(&condition)?;
            let mut files = staged.read(snapshot, predicate.clone()).await?.files();
            let mut changes = RowChanges::new(snapshot.storage(), &staged.definition);
            if matches!(self.action, Action::Delete) {
                let covered;
                (covered, files) = split_covered(files, &predicate, snapshot.definition()).await?;
                covered.iter().for_each(|file| changes.drop_file(file));
            }
            let candidates =
                Candidates::of_target(self.rows(), files.into_iter().map(FileRows::live).collect());
            decider.decide(&mut scope, candidates, &mut changes, &mut ()).await?;

            scope.record_subquery_reads(staged).await?;
            staged.parameters.push(("predicate", json_list(&[self.condition.to_string()])));
            self.row_test =
                (condition.is_deterministic && !scope.reads_whole_target()).then_some(scope);
            Ok(changes)
        })
    }

    fn reads_any(&mut self, rows: Vec<FileRows>) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async move {
            let from = self.rows();
            match &mut self.row_test {
                Some(scope) => scope.any(&from, rows, None).await,
                None => Ok(true),
            }
        })
    }
}
