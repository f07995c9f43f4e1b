//! Chosen rows of a table as a DataFusion table, each with its file and its position.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Fields, Schema as ArrowSchema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::file_scan::{FileScan, row_identity_fields};
use super::layout::engine_field;
use crate::format::definition::Definition;
use crate::log::file_rows::FileRows;
use crate::storage::Storage;

pub(crate) struct RowProvider {
    storage: Arc<Storage>,
    definition: Arc<Definition>,
    files: Vec<FileRows>,
    schema: SchemaRef,
}

impl RowProvider {
    pub fn new(storage: &Arc<Storage>, definition: &Arc<Definition>, files: Vec<FileRows>) -> Self {
        let columns = definition.schema.fields.iter().map(engine_field);
        let fields: Fields = columns.chain(row_identity_fields()).collect();
        let schema = Arc::new(ArrowSchema::new(fields));
        Self { storage: storage.clone(), definition: definition.clone(), files, schema }
    }

    /// How many columns it has for a table of this definition.
    pub fn columns(definition: &Definition) -> usize {
        definition.schema.fields.len() + row_identity_fields().len()
    }
}

impl fmt::Debug for RowProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RowProvider").field(&self.storage.name).finish()
    }
}

#[async_trait]
impl TableProvider for RowProvider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let columns = super::provider::column_names(&self.schema, projection);
        let (storage, definition) = (&self.storage, &self.definition);
        Ok(FileScan::new(storage, definition, self.files.clone(), columns).plan(session).await?)
    }
}
