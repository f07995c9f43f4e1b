//! Groups by a whole number through an array that the number indexes, where statistics show its range
//! to be small. A hash table of many groups would miss the cache for each new one.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType as ArrowType;
use datafusion::common::ScalarValue;
use datafusion::error::Result as DfResult;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, AggregateOutputMode, GroupClusteringMode,
    aggregate_expressions, evaluate_many,
};
use datafusion::physical_plan::statistics::{StatisticsArgs, StatisticsContext};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};

use super::numbering::Numbering;
use super::{Output, StandIn};

/// Of all partitions together, at four bytes each.
const MAX_SLOTS: u64 = 32 << 20;
/// Clearing a slot takes a small part of the time that hashing a row does.
const MAX_SLOTS_PER_ROW: u64 = 8;

#[derive(Debug)]
pub(super) struct DenseGroups {
    aggregate: AggregateExec,
    /// Its position in the input.
    key: usize,
    range: RangeInclusive<i64>,
}

impl StandIn for DenseGroups {
    fn note(&self) -> String {
        format!("dense={:?}", self.range)
    }

    fn run(self: Arc<Self>, input: SendableRecordBatchStream, batch_rows: usize) -> Output {
        let slices = move |all: RecordBatch| {
            let starts = (0..all.num_rows()).step_by(batch_rows);
            stream::iter(
                starts.map(move |at| Ok(all.slice(at, batch_rows.min(all.num_rows() - at)))),
            )
        };
        self.groups(input).map_ok(slices).try_flatten_stream().boxed()
    }
}

impl DenseGroups {
    pub fn of(step: &dyn ExecutionPlan) -> Option<Arc<dyn StandIn>> {
        let aggregate = step.downcast_ref::<AggregateExec>()?;
        let (key, range) = dense_key(aggregate)?;
        Some(Arc::new(Self { aggregate: aggregate.clone(), key, range }))
    }

    async fn groups(self: Arc<Self>, mut rows: SendableRecordBatchStream) -> DfResult<RecordBatch> {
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
        let schema = self.aggregate.schema();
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
