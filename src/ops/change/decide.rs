//! Runs a list of clauses over some rows: each row goes to the first clause whose condition it meets.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array, new_empty_array};
use arrow::compute::take;
use arrow::datatypes::{Int64Type, UInt64Type};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident, lit, when};
use futures::{StreamExt, TryStreamExt};

use super::clause::{Action, Clause};
use super::row_changes::{RowChanges, RowId};
use super::scope::{Names, Order, Scope};
use super::source_chunk::{SOURCE_ROW, SourceChunk, place_of};
use super::spool::compact;
use super::values::{Binding, NewValues};
use crate::engine::batches::Batches;
use crate::engine::file_scan::{FILE_INDEX, FileScan, ROW_INDEX};
use crate::engine::fragment::Sql;
use crate::error::{Error, Result};
use crate::format::cast::{Rejection, describe_row};
use crate::format::deletion_vector::Positions;
use crate::log::file_rows::FileRows;
use crate::storage::task;

const CLAUSE: &str = "__lakebed_clause";

/// The query's first columns, before the clauses' values. An id that the rows lack is NULL.
const CLAUSE_COLUMN: usize = 0;
const FILE_COLUMN: usize = 1;
const POSITION_COLUMN: usize = 2;
const SOURCE_COLUMN: usize = 3;
const LEADING_COLUMNS: usize = 4;

/// The rows to decide.
pub(crate) struct Candidates<'a> {
    /// What follows FROM.
    pub from: Sql,
    pub target: Vec<FileRows>,
    /// False if `from` gives only the source's columns.
    pub has_target: bool,
    pub source: Option<&'a SourceChunk>,
}

impl<'a> Candidates<'a> {
    pub fn of_target(from: Sql, target: Vec<FileRows>) -> Self {
        Self { from, target, has_target: true, source: None }
    }

    pub fn of_source(names: &Names, source: &'a SourceChunk) -> Self {
        Self {
            from: names.source_table(),
            target: Vec::new(),
            has_target: false,
            source: Some(source),
        }
    }
}

/// Hears of each row, whether or not a clause takes it.
pub(crate) trait Observer: Send {
    fn saw(&mut self, _target: &[RowId], _source: &[u64]) {}

    /// A target row is changed a second time, by this source row.
    fn changed_twice(&mut self, _source_row: u64) -> Result<()> {
        Ok(())
    }
}

impl Observer for () {}

#[derive(Clone)]
pub(crate) struct Decider(Arc<[(Clause, NewValues)]>);

/// The rows of one batch that one clause takes, in the table's order.
struct Taken {
    target: Vec<RowId>,
    source: Vec<u64>,
    values: Option<Result<RecordBatch, Rejection>>,
}

/// All the rows of one batch, and those of each clause.
struct Decided {
    target: Vec<RowId>,
    source: Vec<u64>,
    clauses: Vec<Taken>,
}

impl Decider {
    pub fn bind(clauses: &[Clause], binding: Binding) -> Result<Self> {
        let bind =
            |clause: &Clause| Ok((clause.clone(), NewValues::bind(&clause.action, binding)?));
        clauses.iter().map(bind).collect::<Result<_>>().map(Self)
    }

    pub async fn decide(
        &self,
        scope: &mut Scope,
        candidates: Candidates<'_>,
        changes: &mut RowChanges,
        observer: &mut dyn Observer,
    ) -> Result<()> {
        let files = candidates.target.iter().map(|rows| changes.enlist(&rows.file));
        let (files, source): (Arc<[_]>, _) = (files.collect(), candidates.source.cloned());
        let batches = self.run(scope, candidates).await?;
        let no_rows: Vec<_> =
            batches.schema().fields().iter().map(|f| new_empty_array(f.data_type())).collect();
        for ((clause, values), computed) in self.0.iter().zip(self.split(&no_rows)) {
            clause
                .action
                .values()
                .map(|_| values.check_types(computed, source.as_ref()))
                .transpose()?;
        }

        let sort_out = |batch: RecordBatch| {
            let (decider, files, source) = (self.clone(), files.clone(), source.clone());
            task::compute(move || decider.sort_out(&batch, &files, source.as_ref()))
        };
        let mut batches = batches.map_ok(sort_out).try_buffered(task::cores()).boxed();
        while let Some(decided) = batches.try_next().await? {
            observer.saw(&decided.target, &decided.source);
            for ((clause, new), taken) in self.0.iter().zip(decided.clauses) {
                let Taken { target, source: source_rows, values } = taken;
                if source.is_some()
                    && let Some(row) = changes.claim(&target)
                {
                    observer.changed_twice(source_rows[row])?;
                }
                let recorded = match (&clause.action, values) {
                    (Action::Delete, _) => {
                        changes.delete(&target);
                        Ok(())
                    }
                    (Action::Update(_), Some(Ok(values))) => {
                        changes.update(&target, &new.positions, values).await
                    }
                    (_, Some(values)) => {
                        values.and_then(|values| changes.insert(&new.positions, values))
                    }
                    (_, None) => Ok(()),
                };
                let Err(Rejection { row, error }) = recorded else { continue };
                return Err(match (row, &source) {
                    (Some(row), Some(chunk)) => error.context(chunk.describe(source_rows[row])),
                    (Some(row), None) => {
                        error.context(describe_stored(scope, changes, target[row]).await?)
                    }
                    (None, _) => error,
                });
            }
        }
        Ok(())
    }

    fn query(&self, scope: &Scope, candidates: &Candidates) -> Sql {
        let names = &scope.names;
        let choice = self.0.iter().enumerate().map(|(index, (clause, _))| {
            Sql::fill(&format!("WHEN (?) THEN {index}L"), [&clause.condition_or_true()])
        });
        let choice = match &self.0[..] {
            [] => Sql::fill("CAST(-1 AS BIGINT)", []),
            _ => Sql::fill("CASE ? END", [&Sql::join(choice, "")]),
        };
        let of_target = |name| candidates.has_target.then(|| names.of_target(name));
        let ids = [
            of_target(FILE_INDEX),
            of_target(ROW_INDEX),
            candidates.source.map(|_| names.of_source(SOURCE_ROW)),
        ];
        let columns =
            [choice].into_iter().chain(ids.map(|id| id.unwrap_or_else(|| Sql::fill("NULL", []))));
        let columns = columns.chain(self.0.iter().flat_map(|(_, new)| new.expressions.clone()));
        let named = columns
            .enumerate()
            .map(|(at, value)| Sql::fill(&format!("(?) AS __lakebed_{at}"), [&value]));
        Sql::fill("SELECT ? FROM ?", [&Sql::join(named, ","), &candidates.from])
    }

    async fn run(&self, scope: &mut Scope, candidates: Candidates<'_>) -> Result<Batches> {
        let query = self.query(scope, &candidates);
        // New rows keep their order, and with it the ranges that filters skip by.
        let order = if candidates.target.is_empty() { Order::AsGiven } else { Order::Any };
        let plan = scope.plan(&query, candidates.target, candidates.source).await?;
        scope.execute(&self.guarded(plan)?, order).await
    }

    /// Chooses each row's clause once, and computes a clause's values only for its own rows: on
    /// others they may fail, as `a / b` does under the condition `b <> 0`.
    fn guarded(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let is_plain = |input: &LogicalPlan| {
            !matches!(
                input,
                LogicalPlan::Window(_) | LogicalPlan::Aggregate(_) | LogicalPlan::Unnest(_)
            )
        };
        let projection = match plan {
            LogicalPlan::Projection(projection) if is_plain(&projection.input) => projection,
            _ => return Err(Error::invalid("aggregate and window functions need a subquery here")),
        };
        if self.0.iter().all(|(clause, _)| clause.condition.is_none()) {
            return Ok(LogicalPlan::Projection(projection));
        }
        let mut columns = projection.expr.into_iter().map(Expr::unalias);
        let choice = columns.next().expect("the clause comes first").alias(CLAUSE);
        let mut outer: Vec<_> =
            [ident(CLAUSE)].into_iter().chain(columns.by_ref().take(LEADING_COLUMNS - 1)).collect();
        for (index, (_, new)) in self.0.iter().enumerate() {
            for value in columns.by_ref().take(new.expressions.len()) {
                outer.push(match value {
                    Expr::Column(_) | Expr::Literal(..) => value,
                    _ => when(ident(CLAUSE).eq(lit(index as i64)), value).end()?,
                });
            }
        }
        let inner =
            projection.input.schema().columns().into_iter().map(Expr::Column).chain([choice]);
        let outer =
            outer.into_iter().enumerate().map(|(at, value)| value.alias(format!("__lakebed_{at}")));
        Ok(LogicalPlanBuilder::from(projection.input.clone())
            .project(inner)?
            .project(outer)?
            .build()?)
    }

    /// The query's columns of each clause.
    fn split<'a>(&self, columns: &'a [ArrayRef]) -> impl Iterator<Item = &'a [ArrayRef]> {
        self.0.iter().scan(&columns[LEADING_COLUMNS..], |rest, (_, new)| {
            rest.split_off(..new.expressions.len())
        })
    }

    /// `files` are the numbers that the changes know the scan's files by.
    fn sort_out(
        &self,
        batch: &RecordBatch,
        files: &[usize],
        chunk: Option<&SourceChunk>,
    ) -> Result<Decided> {
        let ids = |column: usize| {
            batch.column(column).as_primitive_opt::<UInt64Type>().map(|ids| ids.values())
        };
        let positions = batch.column(POSITION_COLUMN).as_primitive_opt::<Int64Type>();
        let target = ids(FILE_COLUMN)
            .into_iter()
            .flatten()
            .zip(positions.into_iter().flat_map(|rows| rows.values()));
        let target: Vec<_> = target
            .map(|(file, row)| RowId { file: files[*file as usize], position: *row as u64 })
            .collect();
        let source = ids(SOURCE_COLUMN).map(|ids| ids.to_vec()).unwrap_or_default();

        let mut rows_of = vec![Vec::<u32>::new(); self.0.len()];
        for (row, choice) in
            batch.column(CLAUSE_COLUMN).as_primitive::<Int64Type>().iter().enumerate()
        {
            if let Some(rows) = choice.and_then(|clause| rows_of.get_mut(clause as usize)) {
                rows.push(row as u32);
            }
        }
        let mut clauses = Vec::new();
        for (((clause, new), computed), mut rows) in
            self.0.iter().zip(self.split(batch.columns())).zip(rows_of)
        {
            rows.sort_by_key(|row| target.get(*row as usize));
            let target = rows.iter().filter_map(|row| target.get(*row as usize).copied()).collect();
            let source: Vec<_> =
                rows.iter().filter_map(|row| source.get(*row as usize).copied()).collect();
            let rows = UInt32Array::from(rows);
            let values = clause.action.values().filter(|_| !rows.is_empty()).map(|_| {
                let computed = computed.iter().map(|values| take(values, &rows, None));
                let places: Vec<_> = source.iter().copied().map(place_of).collect();
                let from_source = chunk.map(|chunk| (chunk, &places[..]));
                Ok(compact(&new.build(
                    rows.len(),
                    &computed.collect::<Result<Vec<_>, _>>()?,
                    from_source,
                )?)?)
            });
            clauses.push(Taken { target, source, values });
        }
        Ok(Decided { target, source, clauses })
    }
}

async fn describe_stored(scope: &Scope, changes: &RowChanges, id: RowId) -> Result<String> {
    let row = FileRows::only(changes.file(id.file).clone(), Positions::from([id.position]));
    let scan = FileScan::of_all_columns(scope.snapshot.storage(), &scope.definition, vec![row]);
    let batch = scan.in_order().await?.try_next().await?;
    Ok(format!("the row ({})", batch.map(|batch| describe_row(&batch, 0)).unwrap_or_default()))
}
