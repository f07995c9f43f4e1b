//! Faster ways to do the work of some of DataFusion's steps, with the same results.

mod dense_groups;
mod neighbours;
mod numbering;
mod packed_sort;
mod sort_codes;

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::error::Result as DfResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::stream::BoxStream;

use self::dense_groups::DenseGroups;
use self::neighbours::Neighbours;
use self::packed_sort::PackedSort;

type Plan = Arc<dyn ExecutionPlan>;
type Output = BoxStream<'static, DfResult<RecordBatch>>;

/// Does the work of a step with one input, one partition at a time.
trait StandIn: fmt::Debug + Send + Sync {
    /// What `EXPLAIN` adds to the step's line.
    fn note(&self) -> String;

    fn run(self: Arc<Self>, input: SendableRecordBatchStream, batch_rows: usize) -> Output;
}

/// No other rule knows the steps that it leaves, so it comes last.
#[derive(Debug)]
pub(super) struct StandIns {
    /// Those that keep their whole input cannot spill it.
    pub has_memory_limit: bool,
}

impl PhysicalOptimizerRule for StandIns {
    fn name(&self) -> &str {
        "stand_ins"
    }

    fn schema_check(&self) -> bool {
        true
    }

    /// From the top down, as a replaced step has no statistics.
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> DfResult<Plan> {
        plan.transform_down(|step| {
            let keeps_input = || DenseGroups::of(&*step).or_else(|| PackedSort::of(&*step));
            let work =
                Neighbours::of(&*step).or_else(|| (!self.has_memory_limit).then(keeps_input)?);
            Ok(match work {
                Some(work) => Transformed::yes(Arc::new(StandInExec { step, work }) as _),
                None => Transformed::no(step),
            })
        })
        .data()
    }
}

#[derive(Debug)]
struct StandInExec {
    step: Plan,
    work: Arc<dyn StandIn>,
}

impl DisplayAs for StandInExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.step.fmt_as(format, f)?;
        write!(f, ", {}", self.work.note())
    }
}

impl ExecutionPlan for StandInExec {
    fn name(&self) -> &str {
        "StandInExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.step.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.step.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DfResult<TreeNodeRecursion>,
    ) -> DfResult<TreeNodeRecursion> {
        self.step.apply_expressions(visit)
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> DfResult<Plan> {
        let step = replace_children_if_necessary(self.step.clone(), inputs)?;
        Ok(Arc::new(Self { step, work: self.work.clone() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DfResult<SendableRecordBatchStream> {
        let batch_rows = context.session_config().batch_size();
        let input = self.children()[0].execute(partition, context)?;
        let batches = self.work.clone().run(input, batch_rows);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
