//! A query's rows, passed through a caller's function, as a table.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::batches::Batches;
use super::layout::engine_schema;
use super::{session, streamed};
use crate::error::Result;
use crate::format::schema::Schema;
use crate::write::source::Source;

#[derive(Clone)]
pub(crate) struct Mapped {
    pub input: LogicalPlan,
    pub function: Arc<dyn Fn(Batches) -> Result<Source> + Send + Sync>,
    /// What the function gives.
    pub columns: Schema,
    pub memory_limit: Option<usize>,
}

#[async_trait]
impl TableProvider for Mapped {
    fn schema(&self) -> SchemaRef {
        engine_schema(&self.columns.fields)
    }

    fn table_type(&self) -> TableType {
        TableType::View
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let this = self.clone();
        let open = move || {
            let Self { input, function, memory_limit, .. } = this.clone();
            async move {
                function(Batches::execute_in_order(session::state(memory_limit)?, &input).await?)
            }
        };
        let rows = streamed::of_sources(self.columns.clone(), open)?;
        rows.scan(session, projection, &[], limit).await
    }
}

impl fmt::Debug for Mapped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Mapped")
    }
}
