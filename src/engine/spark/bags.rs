//! `EXCEPT ALL` and `INTERSECT ALL`, which DataFusion runs as joins that miscount duplicates.
//!
//! Numbering each side's copies of a row, and joining on that number too, pairs them one to one.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, JoinType, NullEquality};
use datafusion::error::Result as DfResult;
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, Join, LogicalPlan, LogicalPlanBuilder};

const COPY: [&str; 2] = ["__lakebed_left_copy", "__lakebed_right_copy"];

/// Only the set operations plan such a join, and without ALL its left side is distinct.
fn is_bag_operation(join: &Join) -> bool {
    matches!(join.join_type, JoinType::LeftAnti | JoinType::LeftSemi)
        && join.null_equality == NullEquality::NullEqualsNull
        && !matches!(*join.left, LogicalPlan::Distinct(_))
        && !join.schema.has_column_with_unqualified_name(COPY[0])
}

pub(super) fn with_counted_copies(plan: LogicalPlan) -> DfResult<Transformed<LogicalPlan>> {
    let join = match plan {
        LogicalPlan::Join(join) if is_bag_operation(&join) => join,
        other => return Ok(Transformed::no(other)),
    };
    let numbered = |side: &LogicalPlan, name: &str| -> DfResult<_> {
        let columns = side.schema().columns().into_iter().map(Expr::Column);
        let copy = row_number().partition_by(columns.collect()).build()?.alias(name);
        let numbered = LogicalPlanBuilder::from(side.clone()).window([copy])?.build()?;
        Ok((numbered.schema().columns(), numbered))
    };
    let (left_columns, left) = numbered(&join.left, COPY[0])?;
    let (right_columns, right) = numbered(&join.right, COPY[1])?;
    let keys: (Vec<Column>, _) = (left_columns, right_columns);
    let paired = LogicalPlanBuilder::from(left).join_detailed(
        right,
        join.join_type,
        keys,
        None,
        join.null_equality,
    )?;
    paired
        .project(join.schema.columns().into_iter().map(Expr::Column))?
        .build()
        .map(Transformed::yes)
}
