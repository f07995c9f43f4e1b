//! Chooses the order of joins by what the log says of each table. DataFusion takes them as written.

mod estimate;
pub(super) mod facts;
mod search;
mod tree;

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result as DfResult;
use datafusion::logical_expr::{Join, JoinType, LogicalPlan};
use datafusion::optimizer::{Optimizer, OptimizerConfig, OptimizerRule};

use self::estimate::estimate;
use self::tree::Tree;
use super::latest::scanned;
use super::provider::Provider;
use crate::error::Result;

/// Two tables can only change sides, which DataFusion does itself.
const MIN_TABLES: usize = 3;

/// Reads what the estimates need, as the optimizer cannot wait for it.
pub(super) async fn prepare(plan: &LogicalPlan) -> Result<()> {
    let mut tables = Vec::new();
    plan.apply_with_subqueries(|node| {
        tables.extend(scanned(node).filter(|table| table.is::<Provider>()));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let wanted = tables.iter().filter(|_| tables.len() >= MIN_TABLES);
    let loads = wanted.filter_map(|table| table.downcast_ref()).map(Provider::load_facts);
    futures::future::try_join_all(loads.collect::<Vec<_>>()).await.map(drop)
}

/// DataFusion's rules, with ours before the last, which drops the columns that are not needed.
pub(super) fn rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules = Optimizer::new().rules;
    rules.insert(rules.len() - 1, Arc::new(OrderJoins));
    rules
}

#[derive(Debug)]
struct OrderJoins;

impl OptimizerRule for OrderJoins {
    fn name(&self) -> &str {
        "order_joins"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> DfResult<Transformed<LogicalPlan>> {
        if !plan.exists(|node| Ok(matches!(node, LogicalPlan::Join(_))))? {
            return Ok(Transformed::no(plan));
        }
        plan.transform_down_with_subqueries(|node| {
            let better = match &node {
                LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
                    Tree::of(&node).ordered(node.schema())?
                }
                LogicalPlan::Join(join) => filtered_early(join)?,
                _ => None,
            };
            Ok(better.map_or_else(|| Transformed::no(node), Transformed::yes))
        })
    }
}

/// A semi or anti join only filters, so it can stand on the one table that it looks at. That pays
/// if the joins would multiply the table's rows.
fn filtered_early(join: &Join) -> DfResult<Option<LogicalPlan>> {
    let is_filter = matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti);
    if !is_filter || join.filter.is_some() || join.on.is_empty() {
        return Ok(None);
    }
    let mut tree = Tree::of(&join.left);
    let keys: Vec<_> = join.on.iter().map(|(left, _)| left.clone()).collect();
    let (Some(at), Some(all)) = (tree.only_leaf_of(&keys), estimate(&join.left)) else {
        return Ok(None);
    };
    let leaf = &mut tree.leaves[at];
    if estimate(leaf).is_none_or(|own| own.rows * 2.0 > all.rows) {
        return Ok(None);
    }
    let (left, schema) = (Arc::new(leaf.clone()), leaf.schema().clone());
    *leaf = LogicalPlan::Join(Join { left, schema, ..join.clone() });
    tree.as_written(&join.schema).map(Some)
}
