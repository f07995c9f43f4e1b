//! Sorts by packing each row's keys and its position into one number. DataFusion sorts batch by
//! batch, and then compares every row many times over to merge them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::interleave_record_batch;
use datafusion::error::Result as DfResult;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::{StreamExt, TryFutureExt, TryStreamExt, future, stream};

use super::sort_codes::{self, Codes};
use super::{Output, StandIn};
use crate::error::Error;

/// One lookup finds the batch of a row, or one shortly before it.
const BLOCK_ROWS: usize = 256;

#[derive(Debug)]
pub(super) struct PackedSort(LexOrdering);

impl StandIn for PackedSort {
    fn note(&self) -> String {
        "packed".into()
    }

    fn run(self: Arc<Self>, input: SendableRecordBatchStream, batch_rows: usize) -> Output {
        let sorted = async move {
            let filled = input.try_filter(|batch| future::ready(batch.num_rows() > 0));
            let batches: Vec<_> = filled.try_collect().await?;
            let (order, all) = (self.order(&batches)?, Stacked::new(batches));
            let starts = (0..order.len()).step_by(batch_rows);
            let batch = move |at: usize| all.take(&order[at..order.len().min(at + batch_rows)]);
            Ok(stream::iter(starts.map(batch)))
        };
        sorted.try_flatten_stream().boxed()
    }
}

impl PackedSort {
    pub fn of(step: &dyn ExecutionPlan) -> Option<Arc<dyn StandIn>> {
        let sort = step.downcast_ref::<SortExec>().filter(|sort| sort.fetch().is_none())?;
        let schema = sort.input().schema();
        let mut types = sort.expr().iter().map(|key| key.expr.data_type(&schema));
        let is_packable = types.all(|own| own.is_ok_and(|own| sort_codes::has_codes(&own)));
        (is_packable && !schema.fields().is_empty())
            .then(|| Arc::new(Self(sort.expr().clone())) as _)
    }

    /// The rows' positions, in their order.
    fn order(&self, batches: &[RecordBatch]) -> DfResult<Vec<u32>> {
        let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
        let too_many = |_| Error::invalid("to sort so many rows, set a memory limit");
        let Some(last) = u32::try_from(rows).map_err(too_many)?.checked_sub(1) else {
            return Ok(Vec::new());
        };
        let position_bits = u32::BITS - last.leading_zeros();
        let mut packed = Packed { keys: vec![0; rows], bits: 0, position_bits };
        for key in &self.0 {
            let values =
                |batch: &RecordBatch| key.expr.evaluate(batch)?.into_array(batch.num_rows());
            let values = batches.iter().map(values).collect::<DfResult<Vec<_>>>()?;
            sort_codes::of(&values, key.options)?
                .into_iter()
                .for_each(|codes| packed.append(codes));
        }
        Ok(packed.order())
    }
}

struct Packed {
    keys: Vec<u128>,
    bits: u32,
    /// What the keys must leave free.
    position_bits: u32,
}

impl Packed {
    fn append(&mut self, Codes { codes, bits }: Codes) {
        if self.bits + bits + self.position_bits > u128::BITS {
            self.shorten();
        }
        self.keys
            .iter_mut()
            .zip(codes)
            .for_each(|(key, code)| *key = *key << bits | u128::from(code));
        self.bits += bits;
    }

    /// Replaces each key by its rank among the distinct ones.
    fn shorten(&mut self) {
        let (mut rank, mut previous) = (0u128, None);
        for row in self.order() {
            let key = &mut self.keys[row as usize];
            rank += u128::from(previous.replace(*key).is_some_and(|previous| previous != *key));
            *key = rank;
        }
        self.bits = u128::BITS - rank.leading_zeros();
    }

    fn order(&self) -> Vec<u32> {
        fn sorted<T: Ord>(rows: impl Iterator<Item = T>, position: impl Fn(T) -> u32) -> Vec<u32> {
            let mut rows: Vec<_> = rows.collect();
            rows.sort_unstable();
            rows.into_iter().map(position).collect()
        }
        let rows = self.keys.iter().zip(0u128..).map(|(key, row)| key << self.position_bits | row);
        let mask = ((1u64 << self.position_bits) - 1) as u32;
        match self.bits + self.position_bits <= u64::BITS {
            true => sorted(rows.map(|row| row as u64), |row| row as u32 & mask),
            false => sorted(rows, |row| row as u32 & mask),
        }
    }
}

/// Batches whose rows are numbered through.
struct Stacked {
    batches: Vec<RecordBatch>,
    /// Of each batch, and then the number of rows.
    starts: Vec<usize>,
    first_of_block: Vec<usize>,
}

impl Stacked {
    fn new(batches: Vec<RecordBatch>) -> Self {
        let (mut starts, mut first_of_block) = (vec![0], Vec::new());
        for (at, batch) in batches.iter().enumerate() {
            starts.push(starts[at] + batch.num_rows());
            first_of_block.resize(starts[at + 1].div_ceil(BLOCK_ROWS), at);
        }
        Self { batches, starts, first_of_block }
    }

    fn take(&self, rows: &[u32]) -> DfResult<RecordBatch> {
        let place = |row: &u32| {
            let row = *row as usize;
            let mut batch = self.first_of_block[row / BLOCK_ROWS];
            while self.starts[batch + 1] <= row {
                batch += 1;
            }
            (batch, row - self.starts[batch])
        };
        let places: Vec<_> = rows.iter().map(place).collect();
        Ok(interleave_record_batch(&self.batches.iter().collect::<Vec<_>>(), &places)?)
    }
}
