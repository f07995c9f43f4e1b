//! The tables that the expressions of one attempt at a statement can name.

use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;

use super::source_chunk::SourceChunk;
use crate::commit::staged::Staged;
use crate::engine::batches::Batches;
use crate::engine::catalog::Catalog;
use crate::engine::catalog::Relation;
use crate::engine::condition::{Condition, has_subquery};
use crate::engine::fragment::Sql;
use crate::engine::planner::Planner;
use crate::engine::row_provider::RowProvider;
use crate::engine::{same, text_order};
use crate::error::Result;
use crate::format::definition::Definition;
use crate::log::Log;
use crate::log::file_rows::FileRows;
use crate::log::snapshot::Snapshot;
use crate::scan::predicate::Predicate;

const TARGET: &str = "__lakebed_target";
const SOURCE: &str = "__lakebed_source";

/// What a statement's SQL calls its tables.
#[derive(Clone)]
pub(crate) struct Names {
    pub target: String,
    pub source: String,
    /// The statement's WITH clause, or nothing.
    pub with: Sql,
    /// For the tables of subqueries.
    pub catalog: Catalog,
}

impl Names {
    pub fn new(log: &Log) -> Self {
        Self {
            target: "target".into(),
            source: "source".into(),
            with: Sql::default(),
            catalog: Catalog::new(log.storage.options.clone()),
        }
    }

    pub fn of_target(&self, column: &str) -> Sql {
        Sql::name(&self.target).dot(column)
    }

    pub fn of_source(&self, column: &str) -> Sql {
        Sql::name(&self.source).dot(column)
    }

    /// For a FROM clause.
    pub fn target_table(&self) -> Sql {
        Sql::fill("? AS ?", [&Sql::name(TARGET), &Sql::name(&self.target)])
    }

    pub fn source_table(&self) -> Sql {
        Sql::fill("? AS ?", [&Sql::name(SOURCE), &Sql::name(&self.source)])
    }
}

#[derive(PartialEq)]
pub(crate) enum Order {
    Any,
    AsGiven,
}

pub(crate) struct Scope {
    pub names: Names,
    pub snapshot: Snapshot,
    /// The target's columns, which may be more than the snapshot has.
    pub definition: Arc<Definition>,
    pub planner: Planner,
}

impl Scope {
    pub fn new(names: &Names, snapshot: &Snapshot) -> Result<Self> {
        let mut planner = Planner::new(&names.catalog, Some(snapshot))?;
        planner.register(same::function())?;
        planner.register(text_order::function())?;
        let definition = snapshot.definition().clone();
        Ok(Self { names: names.clone(), snapshot: snapshot.clone(), definition, planner })
    }

    /// Plans `query`, in which the target has only the rows `target`.
    pub async fn plan(
        &mut self,
        query: &Sql,
        target: Vec<FileRows>,
        source: Option<&SourceChunk>,
    ) -> Result<LogicalPlan> {
        let table = Arc::new(RowProvider::new(self.snapshot.storage(), &self.definition, target));
        let mut local = vec![(TARGET, Relation { table, columns: self.definition.schema.clone() })];
        local.extend(source.map(SourceChunk::relation).transpose()?.map(|rows| (SOURCE, rows)));
        self.planner.plan(&Sql::fill("? ?", [&self.names.with, query]), &local, |_| {}).await
    }

    pub async fn run(
        &mut self,
        query: &Sql,
        target: Vec<FileRows>,
        source: Option<&SourceChunk>,
    ) -> Result<Batches> {
        let plan = self.plan(query, target, source).await?;
        self.execute(&plan, Order::Any).await
    }

    pub async fn execute(&self, plan: &LogicalPlan, order: Order) -> Result<Batches> {
        let mut state = self.planner.state.clone();
        let options = state.config_mut().options_mut();
        // A merge's source is in memory, so it is the side to build one hash table from, and the
        // target streams past it in order. A subquery's join has to go by the sizes.
        options.optimizer.join_reordering = has_subquery(plan)?;
        options.optimizer.repartition_joins = false;
        if order == Order::AsGiven {
            options.execution.target_partitions = 1;
        }
        Batches::execute(&state, plan).await
    }

    /// Whether `rows`, which is what follows FROM, gives any.
    pub async fn any(
        &mut self,
        rows: &Sql,
        target: Vec<FileRows>,
        source: Option<&SourceChunk>,
    ) -> Result<bool> {
        let found = self.run(&Sql::fill("SELECT 1 FROM ? LIMIT 1", [rows]), target, source).await?;
        Ok(found.collect().await?.iter().any(|batch| batch.num_rows() > 0))
    }

    /// A condition on the target, and on the source if one is given.
    pub async fn condition(
        &mut self,
        sql: &Sql,
        source: Option<&SourceChunk>,
    ) -> Result<Condition> {
        let source_table = source.map(|_| self.names.source_table());
        let tables =
            Sql::join([self.names.target_table()].into_iter().chain(source_table), "CROSS JOIN");
        let query = Sql::fill("SELECT 1 FROM ? WHERE (?)", [&tables, sql]);
        let plan = self.plan(&query, Vec::new(), source).await?;
        Condition::of(plan, RowProvider::columns(&self.definition), &self.planner.state)
    }

    pub fn predicate(&self, condition: &Condition) -> Result<Predicate> {
        condition.predicate(self.snapshot.definition(), &self.planner.state)
    }

    /// Whether a subquery so far has read the target, so that any row of it may matter.
    pub fn reads_whole_target(&self) -> bool {
        let target = self.snapshot.storage().identity();
        self.planner.latest.iter().any(|read| read.storage().identity() == target)
    }

    pub async fn record_subquery_reads(&self, staged: &mut Staged) -> Result<()> {
        if self.reads_whole_target() {
            staged.read(&self.snapshot, Predicate::Constant(true)).await?;
        }
        Ok(())
    }
}
