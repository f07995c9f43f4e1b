//! Tells a scan the order that a sort above it wants, in case its files have that already. A scan
//! that claimed its order always would be held to it where nothing gains by that.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};

use super::latest::scanned;
use super::provider::Provider;

/// With a limit, reading only the most promising files is faster.
pub(super) fn ask_for(plan: LogicalPlan) -> DfResult<LogicalPlan> {
    let asked = plan.transform_down(|step| {
        let LogicalPlan::Sort(sort) = &step else { return Ok(Transformed::no(step)) };
        let is_plain =
            sort.fetch.is_none() && sort.expr.iter().all(|key| key.asc && key.nulls_first);
        let keys: Vec<_> = sort.expr.iter().map(|key| key.expr.clone()).collect();
        match is_plain.then(|| ordered(&sort.input, &keys)).flatten() {
            Some(input) => with_input(step, input).map(Transformed::yes),
            None => Ok(Transformed::no(step)),
        }
    });
    Ok(asked?.data)
}

fn with_input(step: LogicalPlan, input: LogicalPlan) -> DfResult<LogicalPlan> {
    Ok(step.map_children(|_| Ok(Transformed::yes(input.clone())))?.data)
}

fn ordered(step: &LogicalPlan, keys: &[Expr]) -> Option<LogicalPlan> {
    let position = |key: &Expr| step.schema().maybe_index_of_column(key.try_as_col()?);
    let positions = keys.iter().map(position).collect::<Option<Vec<_>>>()?.into_iter();
    let keys: Vec<_> = match step {
        LogicalPlan::TableScan(scan) => {
            let columns = positions.map(|at| step.schema().field(at).name().clone()).collect();
            let table =
                scanned(step)?.downcast_ref::<Provider>()?.clone().wanted_in_order_of(columns);
            let source = provider_as_source(Arc::new(table));
            return Some(LogicalPlan::TableScan(TableScan { source, ..scan.clone() }));
        }
        LogicalPlan::Projection(all) => {
            positions.map(|at| all.expr[at].clone().unalias()).collect()
        }
        LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => {
            let columns = step.inputs()[0].schema().columns();
            positions.map(|at| Expr::Column(columns[at].clone())).collect()
        }
        _ => return None,
    };
    with_input(step.clone(), ordered(step.inputs()[0], &keys)?).ok()
}
