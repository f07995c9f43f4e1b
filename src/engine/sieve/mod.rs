//! Drops the rows that a join will not match, right where they are read, before any step between
//! spends time on them. DataFusion's own dynamic filters only skip files and row groups.

mod keys;
mod tap;

use std::sync::Arc;

use arrow::datatypes::DataType as ArrowType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::error::Result as DfResult;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateOutputMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};

use self::keys::{Keys, Rows};
use self::tap::TapExec;

type Plan = Arc<dyn ExecutionPlan>;

/// Fewer rows are joined sooner than a sieve is planned.
const MIN_ROWS: usize = 20_000;

/// It comes after DataFusion's rules, which do not know to keep a tap right under its join.
#[derive(Debug)]
pub(super) struct SieveJoins;

impl PhysicalOptimizerRule for SieveJoins {
    fn name(&self) -> &str {
        "sieve_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }

    /// From the top down, so that the nearest join's sieve comes first.
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> DfResult<Plan> {
        plan.transform_down(with_sieves).data()
    }
}

/// Whether a probing row that matches nothing leaves no trace in the result.
fn drops_unmatched(join: &HashJoinExec) -> bool {
    use JoinType::*;
    matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti | LeftMark | RightSemi)
        && join.null_equality == NullEquality::NullEqualsNothing
        && !join.null_aware
}

/// Equal values of these have equal bits.
fn is_plain(data_type: &ArrowType) -> bool {
    data_type.is_integer()
        || data_type.is_string()
        || data_type.is_temporal()
        || matches!(data_type, ArrowType::Decimal128(..) | ArrowType::Binary)
}

fn position(value: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    value.downcast_ref::<Column>().map(Column::index)
}

fn with_sieves(node: Plan) -> DfResult<Transformed<Plan>> {
    let Some(join) = node.downcast_ref::<HashJoinExec>().filter(|join| drops_unmatched(join))
    else {
        return Ok(Transformed::no(node));
    };
    let (mut build, mut probe) = (join.left.clone(), join.right.clone());
    for (key, probing) in &join.on {
        let Some((key, probing)) = position(key).zip(position(probing)) else { continue };
        let data_type = build.schema().field(key).data_type().clone();
        if !is_plain(&data_type) || data_type != *probe.schema().field(probing).data_type() {
            continue;
        }
        let keys = Arc::new(Keys::new(build.properties().partitioning.partition_count()));
        if let Some(sieved) = sieved(&probe, probing, &keys)? {
            (build, probe) = (Arc::new(TapExec { input: build, column: key, keys }), sieved);
        }
    }
    replace_children_if_necessary(node, vec![build, probe]).map(Transformed::yes)
}

/// The input and its column that `column` is a copy of, if dropping the input's rows with some value
/// there drops just the rows of `plan` with that value.
fn origin(plan: &Plan, column: usize) -> Option<(usize, usize)> {
    let projected = |all: &Option<Arc<[usize]>>| all.as_ref().map_or(column, |all| all[column]);
    if plan.fetch().is_some() {
        None
    } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        use JoinType::*;
        let (_, all) =
            build_join_schema(&join.left.schema(), &join.right.schema(), &join.join_type);
        let found = &all[projected(&join.projection)];
        match (found.side, join.join_type) {
            (JoinSide::Left, Inner | Left | LeftSemi | LeftAnti) => Some((0, found.index)),
            (JoinSide::Right, Inner | Right | RightSemi | RightAnti) => Some((1, found.index)),
            _ => None,
        }
    } else if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
        let groups = aggregate.group_expr();
        let (key, _) = groups.expr().get(column)?;
        let is_whole = groups.is_single() && aggregate.limit_options().is_none();
        Some((0, position(key).filter(|_| is_whole)?))
    } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
        Some((0, position(&projection.expr()[column].expr)?))
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        Some((0, projected(filter.projection())))
    } else {
        (plan.is::<RepartitionExec>() || plan.is::<CoalescePartitionsExec>()).then_some((0, column))
    }
}

/// `plan` with a sieve on `column` as far down as it can go, unless few rows pass there.
fn sieved(plan: &Plan, column: usize, keys: &Arc<Keys>) -> DfResult<Option<Plan>> {
    if let Some((input, below)) = origin(plan, column) {
        let mut inputs: Vec<_> = plan.children().into_iter().cloned().collect();
        let Some(sieved) = sieved(&inputs[input], below, keys)? else { return Ok(None) };
        inputs[input] = sieved;
        let plan = replace_children_if_necessary(plan.clone(), inputs)?;
        // A group that lost some of its rows has wrong values, which could fail a division, say.
        return match plan.downcast_ref::<AggregateExec>().map(|own| own.mode().output_mode()) {
            Some(AggregateOutputMode::Final) => sieve(plan, column, keys, Rows::Every).map(Some),
            _ => Ok(Some(plan)),
        };
    }
    let rows = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new())?.num_rows;
    if rows.get_value().is_some_and(|rows| *rows < MIN_ROWS) {
        return Ok(None);
    }
    sieve(plan.clone(), column, keys, Rows::WherePaying).map(Some)
}

fn sieve(plan: Plan, column: usize, keys: &Arc<Keys>, tested: Rows) -> DfResult<Plan> {
    let condition = keys::may_join(keys, tested, &plan.schema(), column)?;
    Ok(Arc::new(FilterExec::try_new(condition, plan)?))
}
