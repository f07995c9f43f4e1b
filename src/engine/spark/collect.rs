//! `collect_list` and `collect_set`, for all groups at once. `datafusion-spark` has an accumulator
//! for each group, which gets its rows a few at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, ListArray};
use arrow::datatypes::{DataType as ArrowType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result as DfResult;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature,
};

/// `function` itself, unless it is one of the two.
pub(super) fn by_groups(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    match function.name() {
        "collect_list" | "collect_set" => Arc::new(Collect(function).into()),
        _ => function,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Collect(Arc<AggregateUDF>);

impl Collect {
    fn for_array_agg<'a>(&self, call: AccumulatorArgs<'a>) -> AccumulatorArgs<'a> {
        let is_distinct = self.name() == "collect_set";
        AccumulatorArgs { is_distinct, ignore_nulls: true, order_bys: &[], ..call }
    }
}

impl AggregateUDFImpl for Collect {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, types: &[ArrowType]) -> DfResult<ArrowType> {
        self.0.return_type(types)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> DfResult<Vec<FieldRef>> {
        self.0.state_fields(call)
    }

    fn default_value(&self, data_type: &ArrowType) -> DfResult<ScalarValue> {
        self.0.default_value(data_type)
    }

    fn accumulator(&self, call: AccumulatorArgs) -> DfResult<Box<dyn Accumulator>> {
        self.0.accumulator(call)
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        call.order_bys.is_empty()
            && !call.expr_fields[0].data_type().is_null()
            && array_agg_udaf().groups_accumulator_supported(self.for_array_agg(call))
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> DfResult<Box<dyn GroupsAccumulator>> {
        let inner = array_agg_udaf().create_groups_accumulator(self.for_array_agg(call))?;
        Ok(Box::new(Lists { inner, bytes: 0, batches: 0, next_measured: 0 }))
    }
}

/// `array_agg`'s lists, with an empty one for a group without values.
struct Lists {
    inner: Box<dyn GroupsAccumulator>,
    bytes: usize,
    batches: usize,
    next_measured: usize,
}

impl Lists {
    /// Its size is asked for after each batch, and measuring that goes over all of them.
    fn count(&mut self, added: &ArrayRef) {
        self.batches += 1;
        if self.batches < self.next_measured {
            self.bytes += added.get_array_memory_size() + added.len() * size_of::<u64>();
        } else {
            self.measure();
        }
    }

    fn measure(&mut self) {
        (self.bytes, self.next_measured) = (self.inner.size(), self.batches + self.batches / 16);
    }
}

impl GroupsAccumulator for Lists {
    fn evaluate(&mut self, groups: EmitTo) -> DfResult<ArrayRef> {
        let (field, offsets, values, _) =
            self.inner.evaluate(groups)?.as_list::<i32>().clone().into_parts();
        self.measure();
        Ok(Arc::new(ListArray::try_new(field, offsets, values, None)?))
    }

    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> DfResult<()> {
        self.inner.update_batch(values, groups, filter, count).map(|()| self.count(&values[0]))
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> DfResult<()> {
        self.inner.merge_batch(states, groups, count).map(|()| self.count(&states[0]))
    }

    fn state(&mut self, groups: EmitTo) -> DfResult<Vec<ArrayRef>> {
        self.inner.state(groups).inspect(|_| self.measure())
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> DfResult<Vec<ArrayRef>> {
        self.inner.convert_to_state(values, filter)
    }

    fn size(&self) -> usize {
        self.bytes
    }
}
