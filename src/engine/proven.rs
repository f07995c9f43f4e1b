//! Drops the conditions that statistics show to hold in every row of the files that a scan reads.
//! The scan keeps them, to choose those files, but need not read their columns.

use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator};
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use datafusion::optimizer::{OptimizerContext, OptimizerRule};

use super::latest::scanned;
use super::provider::Provider;

/// Whole files seldom meet anything else, and a lookup is not to be planned twice.
fn is_range(condition: &Expr) -> bool {
    use Operator::*;
    matches!(
        condition,
        Expr::IsNotNull(_) | Expr::BinaryExpr(BinaryExpr { op: Lt | LtEq | Gt | GtEq, .. })
    )
}

fn filter_on_scan(step: &LogicalPlan) -> Option<&Filter> {
    let LogicalPlan::Filter(filter) = step else { return None };
    matches!(*filter.input, LogicalPlan::TableScan(_)).then_some(filter)
}

/// The conditions of `filter` that are left, if that is not all of them.
async fn unproven(filter: &Filter, session: &dyn Session) -> DfResult<Option<Vec<Expr>>> {
    let (LogicalPlan::TableScan(scan), Some(table)) = (&*filter.input, scanned(&filter.input))
    else {
        return Ok(None);
    };
    let all = split_conjunction(&filter.predicate);
    let ranges: Vec<_> = all.iter().copied().filter(|own| is_range(own)).collect();
    let Some(table) = table.downcast_ref::<Provider>().filter(|_| !ranges.is_empty()) else {
        return Ok(None);
    };
    let choosing: Vec<_> = scan.filters.iter().cloned().map(unnormalize_col).collect();
    let proven = table.proven(session, &choosing, ranges).await?;
    let left = all.into_iter().filter(|own| !proven.contains(own));
    Ok((!proven.is_empty()).then(|| left.cloned().collect()))
}

pub(super) async fn without_proven_filters(
    plan: &LogicalPlan,
    session: &dyn Session,
) -> DfResult<LogicalPlan> {
    let mut filters = Vec::new();
    plan.apply_with_subqueries(|step| {
        filters.extend(filter_on_scan(step).cloned());
        Ok(TreeNodeRecursion::Continue)
    })?;
    let left = filters.iter().map(|filter| unproven(filter, session));
    let left = futures::future::try_join_all(left.collect::<Vec<_>>()).await?;
    if left.iter().all(Option::is_none) {
        return Ok(plan.clone());
    }
    // Plans compare equal whichever tables they scan, so a filter is known by its input's address.
    let shorter = plan.clone().transform_down_with_subqueries(|step| {
        let found = filter_on_scan(&step).and_then(|filter| {
            let is_it = |own: &Filter| {
                Arc::ptr_eq(&own.input, &filter.input) && own.predicate == filter.predicate
            };
            Some((left[filters.iter().position(is_it)?].clone()?, filter.input.clone()))
        });
        let Some((left, scan)) = found else { return Ok(Transformed::no(step)) };
        Ok(Transformed::yes(match conjunction(left) {
            Some(condition) => LogicalPlan::Filter(Filter::try_new(condition, scan)?),
            None => Arc::unwrap_or_clone(scan),
        }))
    })?;
    Ok(OptimizeProjections::new().rewrite(shorter.data, &OptimizerContext::new())?.data)
}
