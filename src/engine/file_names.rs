//! Finds the table's columns in a data file that spells them in another letter case.

use std::sync::Arc;

use arrow::datatypes::{FieldRef, Fields, Schema as ArrowSchema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result as DfResult;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr_adapter::{
    DefaultPhysicalExprAdapterFactory, PhysicalExprAdapter, PhysicalExprAdapterFactory,
};

use crate::format::schema::same_name;

/// DataFusion matches names exactly, and would read such a column as NULL.
#[derive(Debug)]
pub(super) struct AnyCase;

impl PhysicalExprAdapterFactory for AnyCase {
    fn create(&self, table: SchemaRef, file: SchemaRef) -> DfResult<Arc<dyn PhysicalExprAdapter>> {
        let table_name = |(index, field): (usize, &FieldRef)| {
            let is_exact =
                table.fields().get(index).is_some_and(|stored| stored.name() == field.name());
            let stored =
                || table.fields().iter().find(|stored| same_name(stored.name(), field.name()));
            match (!is_exact)
                .then(stored)
                .flatten()
                .filter(|stored| file.index_of(stored.name()).is_err())
            {
                Some(stored) => Arc::new(field.as_ref().clone().with_name(stored.name())),
                None => field.clone(),
            }
        };
        let respelled: Fields = file.fields().iter().enumerate().map(table_name).collect();
        if respelled == *file.fields() {
            return DefaultPhysicalExprAdapterFactory.create(table, file);
        }
        let adapter = DefaultPhysicalExprAdapterFactory
            .create(table, Arc::new(ArrowSchema::new(respelled)))?;
        Ok(Arc::new(Respelled { adapter, file }))
    }
}

#[derive(Debug)]
struct Respelled {
    adapter: Arc<dyn PhysicalExprAdapter>,
    file: SchemaRef,
}

impl PhysicalExprAdapter for Respelled {
    fn rewrite(&self, expr: Arc<dyn PhysicalExpr>) -> DfResult<Arc<dyn PhysicalExpr>> {
        let file_name = |expr: Arc<dyn PhysicalExpr>| {
            Ok(match expr.downcast_ref::<Column>().map(Column::index) {
                Some(index) => Transformed::yes(Arc::new(Column::new(
                    self.file.field(index).name(),
                    index,
                )) as _),
                None => Transformed::no(expr),
            })
        };
        self.adapter.rewrite(expr)?.transform(file_name).data()
    }
}
