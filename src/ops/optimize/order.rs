//! Puts rows in the order of their places on a curve.
//!
//! While they fit in memory, runs of rows are sorted apart and then cut into ranges that are merged
//! apart, both on all cores. If they do not, the engine's sort takes over, which spills.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, interleave_record_batch};
use arrow::datatypes::{
    DECIMAL64_MAX_PRECISION, DataType as ArrowType, Decimal64Type, Decimal128Type,
    Field as ArrowField, FieldRef, Fields, Schema as ArrowSchema, SchemaRef,
};
use arrow::error::ArrowError;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::engine::sort::sort;
use crate::error::Result;
use crate::storage::task;
use crate::write::conform::batch_bytes;

const DEFAULT_MEMORY_BYTES: usize = 2 << 30;
/// Both a run and a range stay in a core's cache while a column of them is gathered.
const PIECE_BYTES: usize = 8 << 20;
const PLACE: &str = "__lakebed_place";

pub(super) type Rows = BoxStream<'static, Result<RecordBatch>>;

/// Rows in order.
struct Run {
    rows: RecordBatch,
    places: Vec<u32>,
    bytes: usize,
}

/// The rows of `batches` at `positions`, in the order of the places there.
fn gathered(
    batches: &[&RecordBatch],
    positions: impl Iterator<Item = (u32, (usize, usize))>,
) -> Result<(RecordBatch, Vec<u32>)> {
    let (places, positions): (Vec<_>, Vec<_>) = positions.unzip();
    let mut keys: Vec<_> =
        places.into_iter().zip(0..).map(|(place, at)| u64::from(place) << 32 | at).collect();
    keys.sort_unstable();
    let order: Vec<_> = keys.iter().map(|key| positions[*key as u32 as usize]).collect();
    Ok((
        interleave_record_batch(batches, &order)?,
        keys.iter().map(|key| (key >> 32) as u32).collect(),
    ))
}

/// The same values in less memory, which is most of what ordering costs. Views would also keep
/// every page alive.
fn narrowed(batch: &RecordBatch) -> Result<RecordBatch> {
    let column = |(field, values): (&FieldRef, &ArrayRef)| {
        let narrow: ArrayRef = match *values.data_type() {
            ArrowType::Utf8View => cast(values, &ArrowType::Utf8)?,
            ArrowType::Decimal128(precision @ ..=DECIMAL64_MAX_PRECISION, scale) => {
                let fit = |wide: i128| {
                    i64::try_from(wide).map_err(|error| ArrowError::CastError(error.to_string()))
                };
                let narrow = values
                    .as_primitive::<Decimal128Type>()
                    .try_unary::<_, Decimal64Type, _>(fit)?;
                Arc::new(narrow.with_precision_and_scale(precision, scale)?)
            }
            _ => values.clone(),
        };
        Ok((field.name().clone(), narrow, true))
    };
    let columns = batch.schema_ref().fields().iter().zip(batch.columns()).map(column);
    Ok(RecordBatch::try_from_iter_with_nullable(columns.collect::<Result<Vec<_>>>()?)?)
}

fn run_of(
    batches: &[RecordBatch],
    place: &impl Fn(&RecordBatch) -> Result<UInt32Array>,
) -> Result<Run> {
    let places = batches.iter().map(place).collect::<Result<Vec<_>>>()?;
    let positions = places.iter().enumerate().flat_map(|(batch, places)| {
        places.values().iter().enumerate().map(move |(row, place)| (*place, (batch, row)))
    });
    let batches = batches.iter().map(narrowed).collect::<Result<Vec<_>>>()?;
    let (rows, places) = gathered(&batches.iter().collect::<Vec<_>>(), positions)?;
    Ok(Run { bytes: batch_bytes(&rows) + size_of_val(&places[..]), rows, places })
}

/// Batches of about `piece_bytes` together.
fn in_pieces(rows: Rows, piece_bytes: usize) -> BoxStream<'static, Result<Vec<RecordBatch>>> {
    let next = move |mut rows: stream::Fuse<Rows>| async move {
        let (mut piece, mut bytes) = (Vec::new(), 0);
        while bytes < piece_bytes
            && let Some(batch) = rows.try_next().await?
        {
            bytes += batch_bytes(&batch);
            piece.extend((batch.num_rows() > 0).then_some(batch));
        }
        Ok((!piece.is_empty()).then_some((piece, rows)))
    };
    stream::try_unfold(rows.fuse(), next).boxed()
}

fn merged(runs: Vec<Run>, piece_bytes: usize) -> Rows {
    // A row is told from others of its place by its run and its position, so that ties can be cut.
    let every = |(number, run): (usize, &Run)| {
        let rows = (0..run.places.len()).step_by(run.places.len().div_ceil(64));
        rows.map(|row| (run.places[row], number, row)).collect::<Vec<_>>()
    };
    let mut samples: Vec<_> = runs.iter().enumerate().flat_map(every).collect();
    samples.sort_unstable();
    let ranges = runs.iter().map(|run| run.bytes).sum::<usize>().div_ceil(piece_bytes).max(1);
    let mut cuts: Vec<_> =
        samples.iter().copied().step_by(samples.len().div_ceil(ranges).max(1)).collect();
    cuts.push((u32::MAX, usize::MAX, 0));
    let (runs, ranges): (_, Vec<_>) =
        (Arc::new(runs), cuts.windows(2).map(|ends| [ends[0], ends[1]]).collect());
    let merge = move |ends: [(u32, usize, usize); 2]| {
        let runs = runs.clone();
        task::compute(move || {
            let positions = runs.iter().enumerate().flat_map(|(number, run)| {
                let [start, end] = ends.map(|(place, of_run, row)| match number == of_run {
                    true => row,
                    false => run.places.partition_point(|own| (*own, number) < (place, of_run)),
                });
                (start..end).map(move |row| (run.places[row], (number, row)))
            });
            Ok(gathered(&runs.iter().map(|run| &run.rows).collect::<Vec<_>>(), positions)?.0)
        })
    };
    stream::iter(ranges).map(merge).buffered(task::cores()).boxed()
}

async fn spilling(
    runs: BoxStream<'static, Result<Run>>,
    layout: &SchemaRef,
    memory_limit: Option<usize>,
) -> Result<Rows> {
    let key = Arc::new(ArrowField::new(PLACE, ArrowType::UInt32, false));
    let keyed = Arc::new(ArrowSchema::new(
        layout.fields().iter().cloned().chain([key]).collect::<Fields>(),
    ));
    let with_places = runs.map(|run| {
        let Run { rows, places, .. } = run?;
        let names = rows.schema_ref().fields().iter().map(|field| field.name().as_str());
        let places = (PLACE, Arc::new(UInt32Array::from(places)) as ArrayRef);
        Ok(RecordBatch::try_from_iter(names.zip(rows.columns().iter().cloned()).chain([places]))?)
    });
    let without_places = |mut batch: RecordBatch| {
        batch.remove_column(batch.num_columns() - 1);
        batch
    };
    Ok(sort(keyed, with_places.boxed(), &[PLACE.into()], memory_limit)
        .await?
        .map_ok(without_places)
        .boxed())
}

/// `layout` is that of the rows' columns, without views.
pub(super) async fn ordered(
    rows: Rows,
    layout: &SchemaRef,
    place: impl Fn(&RecordBatch) -> Result<UInt32Array> + Send + Sync + 'static,
    memory_limit: Option<usize>,
) -> Result<Rows> {
    // Under a limit, the engine's sort and the writer need the rest.
    let (budget, place) =
        (memory_limit.map_or(DEFAULT_MEMORY_BYTES, |limit| limit / 4), Arc::new(place));
    let piece_bytes = PIECE_BYTES.min(budget / 4 / task::cores()).max(1);
    let start = move |batches: Vec<RecordBatch>| {
        let place = place.clone();
        task::compute(move || run_of(&batches, &*place))
    };
    let mut rest = in_pieces(rows, piece_bytes).map_ok(start).try_buffered(task::cores()).boxed();
    let (mut runs, mut bytes) = (Vec::new(), 0);
    while let Some(run) = rest.try_next().await? {
        bytes += run.bytes;
        runs.push(run);
        if bytes > budget {
            return spilling(stream::iter(runs).map(Ok).chain(rest).boxed(), layout, memory_limit)
                .await;
        }
    }
    Ok(merged(runs, piece_bytes))
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::UInt32Type;

    use super::*;

    #[tokio::test]
    async fn every_row_comes_once_and_in_order_however_many_share_a_place() {
        for (distinct, memory_limit) in
            [(1, 16 << 20), (7, 16 << 20), (u32::MAX, 16 << 20), (1000, 2 << 20)]
        {
            let mut random = fastrand::Rng::with_seed(0);
            let numbers: Vec<_> = (0..400_000).map(|_| u32::MAX - random.u32(..distinct)).collect();
            let batch = |numbers: &[u32]| {
                RecordBatch::try_from_iter([(
                    "n",
                    Arc::new(UInt32Array::from(numbers.to_vec())) as ArrayRef,
                )])
                .unwrap()
            };
            let batches: Vec<_> = numbers.chunks(3000).map(batch).collect();
            let (layout, place) = (batches[0].schema(), |batch: &RecordBatch| {
                Ok(batch["n"].as_primitive::<UInt32Type>().clone())
            });
            let rows =
                ordered(stream::iter(batches).map(Ok).boxed(), &layout, place, Some(memory_limit))
                    .await
                    .unwrap();
            let found: Vec<_> = rows
                .map_ok(|batch| place(&batch).unwrap().values().to_vec())
                .try_concat()
                .await
                .unwrap();
            let mut expected = numbers;
            expected.sort_unstable();
            assert!(found == expected, "{distinct} places");
        }
    }
}
