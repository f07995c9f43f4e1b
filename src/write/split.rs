//! Sorts the rows of a batch by partition.

use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{cast, concat_batches, take, take_record_batch};
use arrow::datatypes::{DataType as ArrowType, Int64Type};
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::HashMap;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};

use super::conform::batch_bytes;
use crate::error::Result;
use crate::format::action::TextMap;
use crate::format::buckets::Buckets;
use crate::format::partition;
use crate::format::schema::Field;

/// Small batches are joined up to this size before they are sorted.
const SPLIT_ROWS: usize = 32_768;

/// Rows with each partition's together, in the order in which they came.
pub(crate) struct SplitBatch {
    pub batch: RecordBatch,
    pub bytes: usize,
    /// Where each partition's rows end.
    pub ends: Vec<u32>,
    /// The partition columns, a row per partition, and those rows as comparable bytes.
    pub values: Vec<ArrayRef>,
    pub keys: Rows,
}

impl SplitBatch {
    pub fn partition_values(&self, index: usize, fields: &[Field]) -> Result<TextMap> {
        let value = |(field, column): (&Field, &ArrayRef)| {
            Ok((field.stored_name().to_owned(), partition::serialize(column, index, field)?))
        };
        fields.iter().zip(&self.values).map(value).collect()
    }
}

/// Joins `batches` and sorts them by the columns at `positions`, and by their bucket. That is then
/// the last of the values.
pub(crate) fn split(
    batches: Vec<RecordBatch>,
    positions: &[usize],
    buckets: Option<&Buckets>,
) -> Result<SplitBatch> {
    let batch = match &batches[..] {
        [only] => only.clone(),
        several => concat_batches(several[0].schema_ref(), several)?,
    };
    drop(batches);
    let mut columns: Vec<_> =
        positions.iter().map(|&position| batch.column(position).clone()).collect();
    if let Some(buckets) = buckets {
        let keys: Vec<_> = buckets.fields.iter().map(|field| batch[&field.name].clone()).collect();
        columns.push(Arc::new(buckets.assign(&keys)?));
    }
    let converter = RowConverter::new(
        columns.iter().map(|column| SortField::new(column.data_type().clone())).collect(),
    )?;
    let (groups, first_rows) = match &columns[..] {
        [only]
            if only.null_count() == 0
                && (only.data_type().is_integer() || only.data_type().is_temporal()) =>
        {
            group(
                cast(only, &ArrowType::Int64)?.as_primitive::<Int64Type>().values().iter().copied(),
            )
        }
        [only] if only.null_count() == 0 && *only.data_type() == ArrowType::Utf8 => {
            let strings = only.as_string::<i32>();
            group((0..strings.len()).map(|row| strings.value(row)))
        }
        _ => group(converter.convert_columns(&columns)?.iter()),
    };

    // A counting sort: `ends` goes from counts to starts, and to ends as the rows are placed.
    let mut ends = vec![0u32; first_rows.len()];
    groups.iter().for_each(|&group| ends[group as usize] += 1);
    ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    let mut order = vec![0u32; groups.len()];
    for (row, &group) in (0..).zip(&groups) {
        order[ends[group as usize] as usize] = row;
        ends[group as usize] += 1;
    }

    let first_rows = UInt32Array::from(first_rows);
    let values = columns
        .iter()
        .map(|column| take(column, &first_rows, None))
        .collect::<Result<Vec<_>, _>>()?;
    let batch = if groups.is_sorted() {
        batch
    } else {
        take_record_batch(&batch, &UInt32Array::from(order))?
    };
    Ok(SplitBatch {
        bytes: batch_bytes(&batch),
        batch,
        ends,
        keys: converter.convert_columns(&values)?,
        values,
    })
}

/// Numbers the distinct keys: each row's number, and each number's first row.
fn group<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> (Vec<u32>, Vec<u32>) {
    let (mut numbers, mut first_rows) = (HashMap::default(), Vec::new());
    let number = |(key, row)| {
        *numbers.entry(key).or_insert_with(|| {
            first_rows.push(row);
            first_rows.len() as u32 - 1
        })
    };
    (keys.zip(0..).map(number).collect(), first_rows)
}

/// Groups consecutive batches until each group is large enough to sort efficiently.
pub(crate) fn joined(
    batches: BoxStream<'static, Result<RecordBatch>>,
    max_bytes: usize,
) -> impl Stream<Item = Result<Vec<RecordBatch>>> {
    stream::try_unfold(batches.fuse(), move |mut batches| async move {
        let (mut group, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while rows < SPLIT_ROWS
            && bytes <= max_bytes
            && let Some(batch) = batches.try_next().await?
        {
            rows += batch.num_rows();
            bytes += batch_bytes(&batch);
            group.push(batch);
        }
        Ok((!group.is_empty()).then_some((group, batches)))
    })
}
