//! Which plans give their rows in an order that a DataFrame's user can rely on.

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan};

use super::latest::scanned;
use super::provider::Provider;
use crate::error::Result;

/// A column that numbers the rows from 0. The numbers are the same each time only on one core.
pub(crate) const POSITION: &str = "__lakebed_position";
/// The name of a scan whose order the steps after it depend on.
pub(crate) const IN_ORDER: &str = "__lakebed_in_order";

pub(super) fn needs_one_core(plan: &LogicalPlan) -> Result<bool> {
    Ok(plan.exists(|node| {
        Ok(match node {
            LogicalPlan::TableScan(scan) => scan.table_name.table() == IN_ORDER,
            LogicalPlan::Projection(columns) => {
                columns.schema.fields().last().is_some_and(|last| last.name() == POSITION)
            }
            _ => false,
        })
    })?)
}

/// Whether no step takes away the order of the rows that `plan` starts from.
pub(super) fn is_kept(plan: &LogicalPlan) -> Result<bool> {
    Ok(!plan.exists(|node| Ok(!keeps_order(node)))?)
}

/// Whether its rows come straight from a sort, or from steps that keep that sort's order.
pub(crate) fn is_sorted(mut plan: &LogicalPlan) -> bool {
    use LogicalPlan::{Filter, Limit, Projection, Sort, SubqueryAlias};
    while let Projection(_) | Filter(_) | SubqueryAlias(_) | Limit(_) = plan {
        plan = plan.inputs()[0];
    }
    matches!(plan, Sort(_))
}

/// A table's rows have no order, and are read on all cores.
fn keeps_order(node: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    let is_over_all = |expr: &Expr| matches!(expr.clone().unalias(), Expr::WindowFunction(call) if call.params.partition_by.is_empty());
    match node {
        Projection(_) | Filter(_) | Limit(_) | Union(_) | SubqueryAlias(_) | Unnest(_)
        | Values(_) | EmptyRelation(_) => true,
        Window(window) => window.window_expr.iter().all(is_over_all),
        TableScan(_) => scanned(node).is_some_and(|table| !table.is::<Provider>()),
        _ => false,
    }
}
