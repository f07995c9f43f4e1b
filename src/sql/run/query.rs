//! Queries, as results and as the rows of other statements.

use arrow::array::RecordBatch;

use crate::engine::batches::Batches;
use crate::engine::explain::explain;
use crate::engine::fragment::Sql;
use crate::engine::planner::Planner;
use crate::error::Result;
use crate::log::snapshot::Snapshot;
use crate::sql::session::Session;
use crate::table::Table;
use crate::write::source::Source;

impl Session {
    /// The rows of `query`, and what it read as the latest version of each table. `pinned` stands
    /// in for the latest version of its own.
    async fn query(
        &self,
        query: &Sql,
        pinned: Option<&Snapshot>,
    ) -> Result<(Batches, Vec<Snapshot>)> {
        let mut planner = Planner::new(&self.catalog, pinned)?;
        let (plan, names) = planner.plan_result(query).await?;
        let batches = Batches::execute(&planner.state, &plan).await?;
        Ok((batches.renamed(|position, _| names[position].clone()), planner.latest))
    }

    /// Runs `query`, and has `shape` make a source of it if it must run again.
    pub(in crate::sql) async fn repeatable(
        &self,
        query: Sql,
        pinned: Option<&Snapshot>,
        shape: impl Fn(Batches, &Snapshot) -> Result<Source> + Clone + Send + Sync + 'static,
    ) -> Result<Batches> {
        let ((batches, latest), session) = (self.query(&query, pinned).await?, self.clone());
        Ok(batches.repeatable(latest, move |snapshot| {
            let (session, query, shape) = (session.clone(), query.clone(), shape.clone());
            async move { shape(session.query(&query, Some(&snapshot)).await?.0, &snapshot) }
        }))
    }

    /// The rows of `query` in the shape that a statement needs for `table`.
    pub(super) async fn source(
        &self,
        table: &Table,
        query: Sql,
        shape: impl Fn(Batches, &Snapshot) -> Result<Source> + Clone + Send + Sync + 'static,
    ) -> Result<Source> {
        let snapshot = table.snapshot().await?;
        let batches = self.repeatable(query, Some(&snapshot), shape.clone()).await?;
        table.log().named(shape(batches, &snapshot))
    }

    /// The rows of `query` for a new table or files. That a column happens to hold no NULL is no
    /// reason to forbid them there.
    pub(super) async fn new_rows(&self, query: &Sql) -> Result<Source> {
        let relaxed = |batches, _: &Snapshot| Ok(Source::from(batches).relaxed());
        Ok(Source::from(self.repeatable(query.clone(), None, relaxed).await?).relaxed())
    }

    pub(in crate::sql) async fn explain(&self, query: &Sql) -> Result<RecordBatch> {
        let mut planner = Planner::new(&self.catalog, None)?;
        let (plan, _) = planner.plan_result(query).await?;
        explain(planner.state, &plan).await
    }
}
