//! Changes the types of a plan's columns.

use std::sync::Arc;

use arrow::datatypes::DataType as ArrowType;
use datafusion::common::Column;
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, cast};

/// `plan` with each column cast to the type given for it, if any.
pub(super) fn with_types(
    plan: Arc<LogicalPlan>,
    types: &[Option<ArrowType>],
) -> DfResult<Arc<LogicalPlan>> {
    let column = |(column, data_type): (Column, &Option<ArrowType>)| match data_type {
        Some(data_type) => cast(Expr::Column(column.clone()), data_type.clone())
            .alias_qualified(column.relation, column.name),
        None => Expr::Column(column),
    };
    let columns = plan.schema().columns().into_iter().zip(types).map(column).collect();
    Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(columns, plan)?)))
}
