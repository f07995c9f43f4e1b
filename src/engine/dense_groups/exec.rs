//! The step that stands in for DataFusion's aggregate, with the same accumulators.

use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType as ArrowType;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result as DfResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateOutputMode, aggregate_expressions, evaluate_many,
};
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{TryFutureExt, TryStreamExt, stream};

use super::numbering::Numbering;

#[derive(Clone, Debug)]
pub(super) struct DenseGroupsExec {
    pub aggregate: AggregateExec,
    /// Its position in the input.
    pub key: usize,
    pub range: RangeInclusive<i64>,
}

impl DenseGroupsExec {
    async fn groups(self, mut rows: SendableRecordBatchStream) -> DfResult<RecordBatch> {
        let (functions, mode) = (self.aggregate.aggr_expr(), self.aggregate.mode());
        let arguments = aggregate_expressions(functions, mode, 1)?;
        let accumulators = functions.iter().map(|function| function.create_groups_accumulator());
        let mut accumulators = accumulators.collect::<DfResult<Vec<_>>>()?;
        let mut numbering = Numbering::new(&self.range);
        while let Some(batch) = rows.try_next().await? {
            let groups =
                numbering.of_each(cast(batch.column(self.key), &ArrowType::Int64)?.as_primitive());
            for (own, values) in accumulators.iter_mut().zip(evaluate_many(&arguments, &batch)?) {
                match mode.input_mode() {
                    AggregateInputMode::Raw => {
                        own.update_batch(&values, &groups, None, numbering.len())?
                    }
                    AggregateInputMode::Partial => {
                        own.merge_batch(&values, &groups, numbering.len())?
                    }
                }
            }
        }
        let schema = self.schema();
        if numbering.len() == 0 {
            return Ok(RecordBatch::new_empty(schema));
        }
        let mut columns = vec![cast(&numbering.into_keys(), schema.field(0).data_type())?];
        for own in &mut accumulators {
            match mode.output_mode() {
                AggregateOutputMode::Partial => columns.extend(own.state(EmitTo::All)?),
                AggregateOutputMode::Final => columns.push(own.evaluate(EmitTo::All)?),
            }
        }
        Ok(RecordBatch::try_new(schema, columns)?)
    }
}

impl DisplayAs for DenseGroupsExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.aggregate.fmt_as(format, f)?;
        write!(f, ", dense={:?}", self.range)
    }
}

impl ExecutionPlan for DenseGroupsExec {
    fn name(&self) -> &str {
        "DenseGroupsExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.aggregate.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.aggregate.children()
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DfResult<TreeNodeRecursion>,
    ) -> DfResult<TreeNodeRecursion> {
        self.aggregate.apply_expressions(visit)
    }

    fn with_new_children(
        self: Arc<Self>,
        inputs: Vec<Arc<dyn ExecutionPlan>>,
    ) -> DfResult<Arc<dyn ExecutionPlan>> {
        let new = replace_children_if_necessary(Arc::new(self.aggregate.clone()), inputs)?;
        Ok(match new.downcast_ref::<AggregateExec>() {
            Some(new) => Arc::new(Self { aggregate: new.clone(), ..Self::clone(&self) }),
            None => new,
        })
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DfResult<SendableRecordBatchStream> {
        let size = context.session_config().batch_size();
        let slices = move |all: RecordBatch| {
            let starts = (0..all.num_rows()).step_by(size);
            stream::iter(starts.map(move |at| Ok(all.slice(at, size.min(all.num_rows() - at)))))
        };
        let groups = self.clone().groups(self.aggregate.input().execute(partition, context)?);
        let batches = groups.map_ok(slices).try_flatten_stream();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
