//! Files as a table that a query can read.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use futures::StreamExt;

use crate::engine::catalog::Relation;
use crate::engine::layout::engine_schema;
use crate::engine::streamed::{self, in_engine_layout};
use crate::files::read::dataset::Dataset;
use crate::format::schema::Schema;

struct FileTable {
    dataset: Arc<Dataset>,
    columns: Schema,
}

pub(crate) fn relation(dataset: Arc<Dataset>) -> Relation {
    let columns = dataset.schema.relaxed();
    Relation { table: Arc::new(FileTable { dataset, columns: columns.clone() }), columns }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        engine_schema(&self.columns.fields)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let chosen = |positions: &[usize]| {
            Schema::new(positions.iter().map(|at| self.columns.fields[*at].clone()))
        };
        let (dataset, columns) =
            (self.dataset.clone(), projection.map_or_else(|| self.columns.clone(), chosen));
        let layout = engine_schema(&columns.fields);
        let rows = streamed::table(layout.clone(), move || {
            let (columns, layout) = (columns.clone(), layout.clone());
            dataset
                .batches(columns.clone(), Arc::default())
                .map(move |batch| in_engine_layout(&batch?, &columns, &layout))
                .boxed()
        });
        rows?.scan(session, None, &[], limit).await
    }
}

impl fmt::Debug for FileTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FileTable")
    }
}
