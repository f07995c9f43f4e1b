//! MERGE: joins a source with the table, and changes rows by whether they match.

mod columns;
mod event_order;
mod events;
mod finder;
mod join;
mod keys;
mod scd2;
mod source_rows;
pub(crate) mod when;

use std::future::IntoFuture;
use std::sync::Arc;

use futures::future::BoxFuture;

use self::events::Events;
use self::finder::MergeFinder;
use self::when::{Case, MergeClause, When, WhenThen};
use super::change::clause::{Action, Values};
use super::change::scope::Names;
use super::change::statement::{self, ChangeReport, Commit};
use super::input::Input;
use super::names;
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};
use crate::format::schema::same_name;
use crate::log::Log;
use crate::write::source::Source;

pub(super) const MERGE: &str = "MERGE";

/// Merges rows into a table, in one commit. Made by [`Table::merge`](crate::Table::merge).
///
/// ```
/// # use lakebed::{Result, Source, Table, When};
/// # async fn merges(table: Table, [rows, counts, events]: [Source; 3]) -> Result<()> {
/// // An upsert.
/// table.merge(rows).on(["id"]).update_all().insert_all().await?;
///
/// // Any MERGE.
/// table
///     .merge(counts)
///     .on_condition("target.id = source.id AND target.day >= '2027-01-01'")
///     .when(When::matched().and("source.n = 0").delete())
///     .when(When::matched().update("n = target.n + source.n"))
///     .when(When::not_matched().insert_all())
///     .await?;
///
/// // Change events, in any order.
/// table.merge(events).on(["id"]).sequence_by("ts").delete_when("op = 'D'").await?;
/// # Ok(()) }
/// ```
///
/// The source is read once. Two source rows that would change one row of the table are an error.
#[must_use = "a merge does nothing until it is awaited"]
pub struct Merge {
    log: Arc<Log>,
    source: Source,
    request: Result<Request>,
    commit: Commit,
}

/// A merge as its user asked for it.
pub(crate) struct Request {
    pub names: Names,
    pub condition: Option<Sql>,
    pub clauses: Vec<MergeClause>,
    pub merge_schema: bool,
    keys: Vec<String>,
    ignored: Vec<String>,
    events: Option<Events>,
}

impl Request {
    pub fn new(names: Names) -> Self {
        let (condition, clauses, merge_schema, keys, ignored, events) = Default::default();
        Self { names, condition, clauses, merge_schema, keys, ignored, events }
    }

    fn keeps_history(&self) -> bool {
        self.events.as_ref().is_some_and(|events| events.keeps_history)
    }

    fn ignores(&self, column: &str) -> bool {
        self.ignored.iter().any(|ignored| same_name(ignored, column))
    }

    /// Whether this column of the source, or its fields, may be added to the table. A history needs
    /// its sequence, or it would forget an event that changed nothing.
    fn may_add(&self, column: &str) -> bool {
        let history = self.events.as_ref().filter(|events| events.keeps_history);
        let sequence = history.and_then(|events| events.sequence.as_ref());
        self.merge_schema || sequence.is_some_and(|sequence| same_name(sequence, column))
    }

    /// Whether it only takes whole rows from the source, by key.
    fn is_upsert(&self) -> bool {
        let takes_all = |MergeClause { clause, .. }: &MergeClause| {
            clause.condition.is_none() && matches!(clause.action.values(), Some(Values::All))
        };
        self.condition.is_none() && self.clauses.iter().all(takes_all)
    }

    fn check(&self) -> Result<()> {
        if self.keys.is_empty() && self.condition.is_none() {
            return Err(Error::invalid("a merge needs the columns or the condition to match on"));
        }
        if let Some(key) = self.keys.iter().find(|key| self.ignores(key)) {
            return Err(Error::invalid(format!("the key column '{key}' cannot be ignored")));
        }
        if self.events.is_some() && !(self.is_upsert() && self.clauses.len() != 1) {
            return Err(Error::invalid(
                "sequence_by, delete_when and scd2 match by key, and decide the clauses themselves",
            ));
        }
        if self.events.is_none() && self.clauses.is_empty() {
            return Err(Error::invalid(
                "a merge needs a WHEN clause, such as one that updates the matched rows",
            ));
        }
        for case in Case::ALL {
            let clauses = case.among(&self.clauses);
            if clauses.iter().rev().skip(1).any(|clause| clause.condition.is_none()) {
                return Err(Error::invalid(format!(
                    "only the last WHEN {case} clause may lack a condition, as it takes every row"
                )));
            }
            let is_allowed = |action: &Action| match (case, action) {
                (Case::NotMatched, action) => matches!(action, Action::Insert(_)),
                (Case::NotMatchedBySource, Action::Update(Values::All)) => false,
                (_, action) => !matches!(action, Action::Insert(_)),
            };
            if let Some(clause) = clauses.iter().find(|clause| !is_allowed(&clause.action)) {
                let all =
                    if matches!(clause.action.values(), Some(Values::All)) { " *" } else { "" };
                return Err(Error::invalid(format!(
                    "WHEN {case} cannot {}{all}",
                    clause.action.name()
                )));
            }
        }
        Ok(())
    }
}

impl Merge {
    pub(crate) fn new(log: Arc<Log>, source: Source, request: Request) -> Self {
        Self { log, source, request: Ok(request), commit: Commit::default() }
    }

    fn try_with(self, change: impl FnOnce(&mut Request) -> Result<()>) -> Self {
        let request = self.request.and_then(|mut request| change(&mut request).map(|()| request));
        Self { request, ..self }
    }

    fn with(self, change: impl FnOnce(&mut Request)) -> Self {
        self.try_with(|request| {
            change(request);
            Ok(())
        })
    }

    /// The columns that must be equal for a source row to match a row of the table.
    pub fn on(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|request| request.keys = names(columns))
    }

    /// A SQL condition on `source` and `target` that matching rows must meet, as well as any keys.
    pub fn on_condition(self, condition: &str) -> Self {
        self.try_with(|request| {
            Sql::parse_expression(condition).map(|sql| request.condition = Some(sql))
        })
    }

    /// The names of the table and the source in SQL, in place of `target` and `source`.
    pub fn aliases(self, target: impl Into<String>, source: impl Into<String>) -> Self {
        self.with(|request| {
            (request.names.target, request.names.source) = (target.into(), source.into())
        })
    }

    /// Adds a clause. A row goes to the first one of its kind whose condition it meets.
    pub fn when(self, clause: WhenThen) -> Self {
        self.try_with(|request| clause.0.map(|clause| request.clauses.push(clause)))
    }

    /// Gives each matched row of the table all the values of its source row.
    pub fn update_all(self) -> Self {
        self.when(When::matched().update_all())
    }

    /// Adds each source row that matches none.
    pub fn insert_all(self) -> Self {
        self.when(When::not_matched().insert_all())
    }

    /// Adds the source's new columns and struct fields to the table, and lets it lack others.
    pub fn merge_schema(self, on: bool) -> Self {
        self.with(|request| request.merge_schema = on)
    }

    /// Columns of the source that are not for the table. Conditions can still use them.
    pub fn ignore_columns(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|request| request.ignored = names(columns))
    }

    /// Takes the source as change events, which this column puts in order. Only the latest of each
    /// key counts, and only if it is not older than the stored row and changes something.
    pub fn sequence_by(self, column: impl Into<String>) -> Self {
        self.with(|request| request.events.get_or_insert_default().sequence = Some(column.into()))
    }

    /// Takes the source as change events, of which those that meet this SQL condition are deletes.
    pub fn delete_when(self, condition: &str) -> Self {
        self.try_with(|request| {
            let condition = Some(Sql::parse_expression(condition)?);
            request.events.get_or_insert_default().delete_when = condition;
            Ok(())
        })
    }

    /// Takes the source as change events, and keeps every version of each key. A version holds
    /// from its `valid_from` until its `valid_to`, which is NULL for the current one.
    pub fn scd2(self) -> Self {
        self.with(|request| request.events.get_or_insert_default().keeps_history = true)
    }

    commit_settings!();
}

impl IntoFuture for Merge {
    type Output = Result<ChangeReport>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { log, source, request, commit } = self;
        Box::pin(async move {
            let request =
                log.named(request.and_then(|request| request.check().map(|()| request)))?;
            let source = log.named(source.certain().await)?;
            let tally = source.tally.clone();
            let report = statement::run(
                &log,
                &mut MergeFinder::new(request, Input::new(source, &log)),
                commit,
            )
            .await?;
            Ok(ChangeReport { bad_records: *tally.bad_records.lock(), ..report })
        })
    }
}
