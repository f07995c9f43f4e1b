//! The result of a read or a statement.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType as ArrowType, Fields, Schema as ArrowSchema, SchemaRef};
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlanProperties, execute_stream};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use super::{joins, order};
use crate::error::Result;
use crate::log::snapshot::Snapshot;
use crate::write::conform::in_layout;
use crate::write::source::{Query, Source};

/// A stream of Arrow batches of one schema, in no particular order unless the query asks for one.
///
/// It converts into a [`Source`], to be written to a table. If that is a table whose latest version
/// it reads, the query runs again whenever the table has changed, so that no commit is undone.
#[must_use]
pub struct Batches {
    schema: SchemaRef,
    stream: BoxStream<'static, Result<RecordBatch>>,
    query: Option<Query>,
}

fn on_one_core(mut state: SessionState) -> SessionState {
    state.config_mut().options_mut().execution.target_partitions = 1;
    state
}

impl Batches {
    pub(crate) async fn execute(state: &SessionState, plan: &LogicalPlan) -> Result<Self> {
        Box::pin(joins::prepare(plan)).await?;
        let serial = order::needs_one_core(plan)?.then(|| on_one_core(state.clone()));
        let state = serial.as_ref().unwrap_or(state);
        let (plan, context) = (state.create_physical_plan(plan).await?, state.task_ctx());
        let schema = plan.schema();
        let rows = stream::once(async move { execute_stream(plan, context) }).try_flatten();
        Ok(Self::new(schema, rows.err_into().boxed()))
    }

    /// The same, but on one core if the rows have an order that no step of `plan` takes away.
    pub(crate) async fn execute_in_order(state: SessionState, plan: &LogicalPlan) -> Result<Self> {
        if !order::is_kept(plan)? {
            return Self::execute(&state, plan).await;
        }
        let state = on_one_core(state);
        let (plan, context) = (state.create_physical_plan(plan).await?, state.task_ctx());
        // A union has a partition for each input.
        let (schema, parts) = (plan.schema(), plan.output_partitioning().partition_count());
        let rows = stream::iter(0..parts).map(move |part| plan.execute(part, context.clone()));
        Ok(Self::new(schema, rows.try_flatten().err_into().boxed()))
    }

    pub(crate) fn new(schema: SchemaRef, stream: BoxStream<'static, Result<RecordBatch>>) -> Self {
        Self { schema, stream, query: None }
    }

    /// The same rows under the names that `rename` gives each position.
    pub(crate) fn renamed(self, mut rename: impl FnMut(usize, &str) -> String) -> Self {
        let fields = self.schema.fields().iter().enumerate();
        let fields = fields
            .map(|(index, field)| field.as_ref().clone().with_name(rename(index, field.name())))
            .collect();
        self.with_fields(fields)
    }

    /// Replaces view arrays, which not every Arrow consumer can use yet, with the plain layouts.
    pub(crate) fn without_views(self) -> Self {
        let plain = |field: &arrow::datatypes::FieldRef| match field.data_type() {
            ArrowType::Utf8View => field.as_ref().clone().with_data_type(ArrowType::Utf8),
            ArrowType::BinaryView => field.as_ref().clone().with_data_type(ArrowType::Binary),
            _ => field.as_ref().clone(),
        };
        let fields = self.schema.fields().iter().map(plain).collect();
        self.with_fields(fields)
    }

    fn with_fields(self, fields: Fields) -> Self {
        let schema = Arc::new(ArrowSchema::new(fields));
        let target = schema.clone();
        Self {
            schema,
            stream: self.stream.map(move |batch| in_layout(&batch?, &target)).boxed(),
            ..self
        }
    }

    /// Notes that these rows read `snapshots`, and how to get them from a newer one.
    pub(crate) fn repeatable<F: Future<Output = Result<Source>> + Send + 'static>(
        self,
        snapshots: Vec<Snapshot>,
        run: impl Fn(Snapshot) -> F + Send + Sync + 'static,
    ) -> Self {
        Self {
            query: Some(Query {
                snapshots,
                run: Arc::new(move |snapshot| Box::pin(run(snapshot))),
            }),
            ..self
        }
    }

    pub(crate) fn in_table(self, name: String) -> Self {
        Self { stream: self.stream.map_err(move |error| error.in_table(&name)).boxed(), ..self }
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Gathers all the batches in memory.
    pub async fn collect(self) -> Result<Vec<RecordBatch>> {
        self.stream.try_collect().await
    }
}

impl Stream for Batches {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        // What is left is no longer the result of the query.
        self.query = None;
        self.stream.poll_next_unpin(context)
    }
}

impl From<RecordBatch> for Batches {
    fn from(batch: RecordBatch) -> Self {
        Self::new(batch.schema(), stream::iter([Ok(batch)]).boxed())
    }
}

impl From<Batches> for Source {
    fn from(batches: Batches) -> Self {
        Source { query: batches.query, ..Source::from_stream(batches.schema, batches.stream) }
    }
}

impl fmt::Debug for Batches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batches").field("schema", &self.schema).finish_non_exhaustive()
    }
}
