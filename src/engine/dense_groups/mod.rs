//! Groups by a whole number through an array that the number indexes, where statistics show its range
//! to be small. A hash table of many groups would miss the cache for each new one.

mod exec;
mod numbering;

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::datatypes::DataType as ArrowType;
use datafusion::common::ScalarValue;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result as DfResult;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, GroupClusteringMode};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use self::exec::DenseGroupsExec;

/// Of all partitions together, at four bytes each.
const MAX_SLOTS: u64 = 32 << 20;
/// Clearing a slot takes a small part of the time that hashing a row does.
const MAX_SLOTS_PER_ROW: u64 = 8;

/// Its step cannot spill, and no other rule knows it, so it comes last and only without a memory limit.
#[derive(Debug)]
pub(super) struct DenseGroups;

impl PhysicalOptimizerRule for DenseGroups {
    fn name(&self) -> &str {
        "dense_groups"
    }

    fn schema_check(&self) -> bool {
        true
    }

    /// From the top down, as a replaced step has no statistics.
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        _: &ConfigOptions,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        plan.transform_down(|node| {
            let dense = node.downcast_ref::<AggregateExec>().and_then(|aggregate| {
                let (key, range) = dense_key(aggregate)?;
                Some(DenseGroupsExec { aggregate: aggregate.clone(), key, range })
            });
            Ok(dense.map_or(Transformed::no(node), |dense| Transformed::yes(Arc::new(dense) as _)))
        })
        .data()
    }
}

fn dense_key(aggregate: &AggregateExec) -> Option<(usize, RangeInclusive<i64>)> {
    let is_plain = aggregate.group_expr().is_single()
        && aggregate.limit_options().is_none()
        && *aggregate.group_clustering_mode() == GroupClusteringMode::None
        && aggregate.properties().output_ordering().is_none()
        && aggregate.filter_expr().iter().all(Option::is_none)
        && aggregate
            .aggr_expr()
            .iter()
            .all(|own| own.groups_accumulator_supported() && own.order_bys().is_empty());
    let [(key, _)] = aggregate.group_expr().expr() else { return None };
    let (input, key) = (aggregate.input(), key.downcast_ref::<Column>()?.index());
    let data_type = input.schema().field(key).data_type().clone();
    if !is_plain || !(data_type.is_signed_integer() || data_type == ArrowType::Date32) {
        return None;
    }
    let known = StatisticsContext::new().compute(input.as_ref(), &StatisticsArgs::new()).ok()?;
    let number =
        |bound: Option<&ScalarValue>| bound?.cast_to(&ArrowType::Int64).ok()?.try_into().ok();
    let bounds = known.column_statistics.get(key)?;
    let (first, last): (i64, i64) =
        (number(bounds.min_value.get_value())?, number(bounds.max_value.get_value())?);
    let partitions = input.properties().partitioning.partition_count() as u64;
    let slots = last.abs_diff(first).saturating_mul(partitions);
    let rows = *known.num_rows.get_value()? as u64;
    (first <= last && slots < MAX_SLOTS.min(rows.saturating_mul(MAX_SLOTS_PER_ROW)))
        .then_some((key, first..=last))
}
