//! The window functions that only look at a row's neighbours, a whole batch of sorted rows at a time.
//! DataFusion sets up and tears down a state for each window partition, however small.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{concat_batches, partition, take};
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::error::Result as DfResult;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;
use datafusion::physical_expr::window::{StandardWindowExpr, WindowExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowUDFExpr};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Output, StandIn};

/// The rows within reach are gone over again with each batch.
const MAX_DISTANCE: usize = 1000;

type Value = Arc<dyn PhysicalExpr>;

#[derive(Debug)]
enum Function {
    RowNumber,
    Rank,
    DenseRank,
    /// `lead`, or with a negative distance `lag`.
    Shift {
        value: Value,
        distance: isize,
        default: ScalarValue,
    },
}

impl Function {
    fn of(window: &dyn WindowExpr) -> Option<Self> {
        let call = window.as_any().downcast_ref::<StandardWindowExpr>()?.get_standard_func_expr();
        let call =
            call.as_any().downcast_ref::<WindowUDFExpr>().filter(|call| !call.ignore_nulls())?;
        let direction = match call.fun().name() {
            "lead" => 1,
            "lag" => -1,
            _ if call.is_reversed() => return None,
            "row_number" => return Some(Self::RowNumber),
            "rank" => return Some(Self::Rank),
            "dense_rank" => return Some(Self::DenseRank),
            _ => return None,
        };
        let constant = |at: usize, absent: ScalarValue| match call.args().get(at) {
            Some(given) => Some(given.downcast_ref::<Literal>()?.value().clone()),
            None => Some(absent),
        };
        let distance = match constant(1, 1i64.into())? {
            ScalarValue::Int64(Some(rows)) => rows,
            ScalarValue::Int32(Some(rows)) => rows.into(),
            _ => return None,
        };
        let value = window.expressions().first().filter(|value| !is_volatile(value))?.clone();
        let default =
            constant(2, ScalarValue::Null)?.cast_to(window.field().ok()?.data_type()).ok()?;
        (!call.is_reversed() && distance.unsigned_abs() <= MAX_DISTANCE as u64)
            .then(|| Self::Shift { value, distance: direction * distance as isize, default })
    }
}

#[derive(Debug)]
pub(super) struct Neighbours {
    functions: Vec<Function>,
    partition_by: Vec<Value>,
    /// Empty unless a function tells ties apart.
    order_by: Vec<Value>,
    schema: SchemaRef,
}

/// A row's place in its window partition.
#[derive(Clone, Copy, Default)]
struct Place {
    number: u64,
    rank: u64,
    dense_rank: u64,
}

#[derive(Default)]
struct Progress {
    /// The rows that are not given out yet, after some that are.
    held: Vec<RecordBatch>,
    given: usize,
    /// Of the last row that is given out.
    place: Place,
}

impl StandIn for Neighbours {
    fn note(&self) -> String {
        "by_batch".into()
    }

    fn run(self: Arc<Self>, input: SendableRecordBatchStream, _: usize) -> Output {
        let mut progress = Progress::default();
        let step = move |next: DfResult<Option<RecordBatch>>| self.advance(&mut progress, next?);
        let batches = input.map_ok(Some).chain(stream::iter([Ok(None)]));
        batches.map(step).try_filter_map(|batch| async { Ok(batch) }).boxed()
    }
}

fn evaluate(value: &Value, rows: &RecordBatch) -> DfResult<ArrayRef> {
    value.evaluate(rows)?.into_array(rows.num_rows())
}

/// For each row, whether it is the first or differs from the one before it in `keys`.
fn starts(keys: &[Value], rows: &RecordBatch) -> DfResult<Vec<bool>> {
    let mut starts = vec![false; rows.num_rows()];
    starts[0] = true;
    for key in keys {
        for run in partition(&[evaluate(key, rows)?])?.ranges() {
            starts[run.start] = true;
        }
    }
    Ok(starts)
}

impl Neighbours {
    pub fn of(step: &dyn ExecutionPlan) -> Option<Arc<dyn StandIn>> {
        let windows = step.downcast_ref::<BoundedWindowAggExec>()?;
        let (all, first) = (windows.window_expr(), windows.window_expr().first()?);
        let functions =
            all.iter().map(|window| Function::of(&**window)).collect::<Option<Vec<_>>>()?;
        let minds_ties =
            functions.iter().any(|own| matches!(own, Function::Rank | Function::DenseRank));
        let order_by = first.order_by().iter().filter(|_| minds_ties).map(|key| key.expr.clone());
        let (partition_by, order_by): (_, Vec<_>) =
            (first.partition_by().to_vec(), order_by.collect());
        let is_plain = windows.input_order_mode == InputOrderMode::Sorted
            && !partition_by.iter().chain(&order_by).any(is_volatile)
            && all.iter().all(|own| {
                own.partition_by() == partition_by && own.order_by() == first.order_by()
            });
        is_plain.then(|| {
            Arc::new(Self { functions, partition_by, order_by, schema: step.schema() }) as _
        })
    }

    /// How many rows a function may look ahead, or with `-1` back.
    fn reach(&self, direction: isize) -> usize {
        let reach = |function: &Function| match function {
            Function::Shift { distance, .. } => (distance * direction).max(0) as usize,
            _ => 0,
        };
        self.functions.iter().map(reach).max().unwrap_or(0)
    }

    /// The rows that are complete, now that the `next` batch or the end is there.
    fn advance(
        &self,
        progress: &mut Progress,
        next: Option<RecordBatch>,
    ) -> DfResult<Option<RecordBatch>> {
        let waiting = if next.is_some() { self.reach(1) } else { 0 };
        progress.held.extend(next);
        let count: usize = progress.held.iter().map(RecordBatch::num_rows).sum();
        let ready = progress.given..count.saturating_sub(waiting);
        if ready.is_empty() {
            return Ok(None);
        }
        let rows = concat_batches(progress.held[0].schema_ref(), &progress.held)?;
        let (new_partition, new_peers) =
            (starts(&self.partition_by, &rows)?, starts(&self.order_by, &rows)?);
        let step = |row: usize| {
            let place = &mut progress.place;
            if new_partition[row] {
                *place = Place::default();
            }
            place.number += 1;
            if new_partition[row] || new_peers[row] {
                (place.rank, place.dense_rank) = (place.number, place.dense_rank + 1);
            }
            *place
        };
        let places: Vec<_> = ready.clone().map(step).collect();

        let mut columns = rows.slice(ready.start, ready.len()).columns().to_vec();
        let numbers = |pick: fn(&Place) -> u64| {
            Arc::new(UInt64Array::from_iter_values(places.iter().map(pick)))
        };
        for function in &self.functions {
            columns.push(match function {
                Function::RowNumber => numbers(|place| place.number),
                Function::Rank => numbers(|place| place.rank),
                Function::DenseRank => numbers(|place| place.dense_rank),
                Function::Shift { value, distance, default } => {
                    let sources = sources(&new_partition, ready.clone(), *distance);
                    let shifted = take(&evaluate(value, &rows)?, &sources, None)?;
                    match sources.nulls().filter(|_| !default.is_null()) {
                        Some(found) => zip(
                            &BooleanArray::from(found.inner().clone()),
                            &shifted,
                            &default.to_scalar()?,
                        )?,
                        None => shifted,
                    }
                }
            });
        }
        progress.given = ready.end.min(self.reach(-1).max(1));
        drop_first(&mut progress.held, ready.end - progress.given);
        Ok(Some(RecordBatch::try_new(self.schema.clone(), columns)?))
    }
}

/// For each of `rows`, the row at `distance` if that is in the same partition.
fn sources(new_partition: &[bool], rows: std::ops::Range<usize>, distance: isize) -> UInt32Array {
    let count = |seen: &mut u32, is_new: &bool| {
        *seen += u32::from(*is_new);
        Some(*seen)
    };
    let partitions: Vec<_> = new_partition.iter().scan(0, count).collect();
    let source = |row: usize| {
        let source = row.checked_add_signed(distance)?;
        (partitions.get(source) == Some(&partitions[row])).then_some(source as u32)
    };
    rows.map(source).collect()
}

/// The rest stay slices of their own batches. One of the joined batch would keep all earlier strings.
fn drop_first(batches: &mut Vec<RecordBatch>, mut rows: usize) {
    batches.retain_mut(|batch| {
        let dropped = rows.min(batch.num_rows());
        (rows, *batch) = (rows - dropped, batch.slice(dropped, batch.num_rows() - dropped));
        batch.num_rows() > 0
    });
}
