//! Reads a table's rows through the engine.

use std::sync::Arc;

use arrow::array::RecordBatch;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident};

use super::names;
use crate::engine::batches::Batches;
use crate::engine::catalog::Relation;
use crate::engine::condition::parse_condition;
use crate::engine::provider::Provider;
use crate::engine::row_ids::{self, METADATA};
use crate::engine::session;
use crate::error::Result;
use crate::format::Version;
use crate::format::schema::Schema;
use crate::log::snapshot::Snapshot;
use crate::log::{AsOf, Log};
use crate::scan::plan::{ScanPlan, Split};
use crate::scan::predicate::Predicate;

/// Reads rows, in parallel and with pruning. Made by [`Table::read`](crate::Table::read).
///
/// ```
/// # use lakebed::*;
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let directory = tempfile::tempdir()?;
/// # let table = Table::at(directory.path(), Options::default())?;
/// # let orders = FileReader::new(["examples/orders.csv"]).load().await?;
/// # table.append(orders).await?;
/// let first = table.read().as_of(AsOf::Version(0));
/// let rows = first.filter("id = 1").select(["city", "total"]).collect().await?;
/// assert_eq!((rows[0].num_rows(), rows[0].num_columns()), (1, 2));
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "a read does nothing until it is streamed or collected"]
pub struct Read {
    log: Arc<Log>,
    as_of: AsOf,
    filters: Vec<String>,
    columns: Option<Vec<String>>,
    limit: Option<usize>,
    pruning: bool,
    splits: Option<Arc<[Split]>>,
}

impl Read {
    pub(crate) fn new(log: Arc<Log>) -> Self {
        Self {
            log,
            as_of: AsOf::Latest,
            filters: Vec::new(),
            columns: None,
            limit: None,
            pruning: true,
            splits: None,
        }
    }

    /// Reads an earlier version.
    pub fn as_of(self, as_of: AsOf) -> Self {
        Self { as_of, ..self }
    }

    /// Keeps the rows that meet a SQL condition. Several filters must all be met.
    pub fn filter(mut self, condition: impl Into<String>) -> Self {
        self.filters.push(condition.into());
        self
    }

    /// Keeps these columns, in this order. Under row tracking there is also `_metadata`, a struct of
    /// `row_id` and `row_commit_version`.
    pub fn select(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: Some(names(columns)), ..self }
    }

    /// Stops after this many rows.
    pub fn limit(self, rows: usize) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// See [`Provider::pruning`].
    pub fn pruning(self, pruning: bool) -> Self {
        Self { pruning, ..self }
    }

    /// Reads just these splits of a [`ScanPlan`] of that version, as one of many workers does.
    pub fn splits(self, version: Version, splits: impl IntoIterator<Item = Split>) -> Self {
        Self { as_of: AsOf::Version(version), splits: Some(splits.into_iter().collect()), ..self }
    }

    /// Starts reading.
    pub async fn stream(self) -> Result<Batches> {
        let snapshot = self.log.named(self.log.snapshot(self.as_of).await)?;
        let batches = self.stream_of(&snapshot).await?;
        let latest = Vec::from_iter((self.as_of == AsOf::Latest).then_some(snapshot));
        Ok(batches.repeatable(latest, move |snapshot| {
            let read = self.clone();
            async move { Ok(read.stream_of(&snapshot).await?.into()) }
        }))
    }

    async fn stream_of(&self, snapshot: &Snapshot) -> Result<Batches> {
        let stream = async {
            let (state, plan) = self.plan_of(snapshot)?;
            Batches::execute(&state, &plan).await
        };
        Ok(self.log.named(stream.await)?.without_views().in_table(self.log.storage.name.clone()))
    }

    pub(crate) async fn logical_plan(&self) -> Result<LogicalPlan> {
        let snapshot = self.log.snapshot(self.as_of).await;
        self.log.named(snapshot.and_then(|snapshot| Ok(self.plan_of(&snapshot)?.1)))
    }

    fn plan_of(&self, snapshot: &Snapshot) -> Result<(SessionState, LogicalPlan)> {
        let (state, mut plan, columns) = self.filtered(snapshot)?;
        let own = || Ok(snapshot.schema().fields.iter().map(|field| field.name.clone()).collect());
        if self.columns.is_some() || columns.fields.len() > snapshot.schema().fields.len() {
            let chosen: Vec<_> =
                self.columns.as_ref().map_or_else(own, |names| columns.require_all(names))?;
            plan = plan.project(chosen.into_iter().map(ident))?;
        }
        if self.limit.is_some() {
            plan = plan.limit(0, self.limit.map(|rows| rows.min(i64::MAX as usize)))?;
        }
        Ok((state, plan.build()?))
    }

    /// Reads everything into memory.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        self.stream().await?.collect().await
    }

    /// The files that the filters leave to read, and what each of their conditions skips.
    pub async fn plan(self) -> Result<ScanPlan> {
        let plan = async {
            let snapshot = self.log.snapshot(self.as_of).await?;
            let scan = snapshot.scan().filter(predicate_of(&snapshot, &self.filters)?);
            self.columns.iter().fold(scan, |scan, columns| scan.select(columns)).plan().await
        };
        self.log.named(plan.await)
    }

    /// Also gives the columns that can be selected.
    fn filtered(&self, snapshot: &Snapshot) -> Result<(SessionState, LogicalPlanBuilder, Schema)> {
        let provider = Provider::new(snapshot.clone()).pruning(self.pruning);
        let provider = provider.following(&self.log, self.as_of).only(self.splits.clone());
        let mut texts = self.filters.iter().chain(self.columns.iter().flatten());
        let with_metadata = texts.any(|text| text.to_ascii_lowercase().contains(METADATA));
        filtered(snapshot, row_ids::relation(provider, with_metadata)?, &self.filters)
    }
}

fn filtered(
    snapshot: &Snapshot,
    Relation { table, columns }: Relation,
    conditions: &[String],
) -> Result<(SessionState, LogicalPlanBuilder, Schema)> {
    let state = session::state(snapshot.storage().options.memory_limit)?;
    let mut plan = LogicalPlanBuilder::scan("table", provider_as_source(table), None)?;
    for condition in conditions {
        let unqualified = plan.schema().as_ref().clone().strip_qualifiers();
        plan = plan.filter(parse_condition(condition, &columns, &unqualified, &state)?)?;
    }
    Ok((state, plan, columns))
}

/// What the scan planner makes of SQL conditions.
pub(super) fn predicate_of(snapshot: &Snapshot, conditions: &[String]) -> Result<Predicate> {
    if conditions.is_empty() {
        return Ok(Predicate::And(Vec::new()));
    }
    let provider = Provider::new(snapshot.clone());
    let with_metadata = conditions.iter().any(|text| text.to_ascii_lowercase().contains(METADATA));
    let (state, plan, _) =
        filtered(snapshot, row_ids::relation(provider.clone(), with_metadata)?, conditions)?;
    // If the optimizer proves that no row matches, it leaves no scan.
    let mut predicate = Predicate::Constant(false);
    state.optimize(&plan.build()?)?.apply(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            predicate = provider.predicate(&state, &scan.filters)?;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(predicate)
}
