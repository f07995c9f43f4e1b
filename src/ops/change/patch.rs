//! New values for some columns of some stored rows.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::array::{Array, ArrayRef, RecordBatch, UInt64Array};
use arrow::compute::{interleave, take_record_batch};
use arrow::datatypes::UInt64Type;

use super::spool::{Held, Spool, compact};
use crate::error::Result;
use crate::write::conform::batch_bytes;

/// A spilled patch carries its schema, so smaller ones would be mostly that.
const MIN_BLOCK_BYTES: usize = 16 << 10;

pub(super) struct Patch {
    /// Ascending positions in the table's schema.
    pub columns: Arc<[usize]>,
    span: Range<u64>,
    /// The rows' ascending positions, and then a column for each of `columns`.
    rows: Held,
}

impl Patch {
    /// Patches of about `block_bytes` each. When a merge's chunks all reach all over a file, any
    /// piece of it needs a few rows of every chunk, and must not have to load many more.
    pub fn cut(
        columns: &Arc<[usize]>,
        positions: Vec<u64>,
        values: &RecordBatch,
        block_bytes: usize,
        spool: &mut Spool,
    ) -> Result<Vec<Self>> {
        let (count, positions) = (positions.len(), UInt64Array::from(positions));
        let arrays =
            [Arc::new(positions.clone()) as ArrayRef].into_iter().chain(values.columns().to_vec());
        let rows = RecordBatch::try_from_iter(arrays.map(|array| ("", array)))?;
        let blocks = batch_bytes(&rows).div_ceil(block_bytes.max(MIN_BLOCK_BYTES));
        let step = count.div_ceil(blocks.max(1)).max(1);
        let block = |start: usize| {
            let end = count.min(start + step);
            let span = positions.value(start)..positions.value(end - 1) + 1;
            Ok(Self {
                columns: columns.clone(),
                span,
                rows: spool.hold(rows.slice(start, end - start))?,
            })
        };
        (0..count).step_by(step).map(block).collect()
    }

    /// Its rows within `range`, in memory of their own if they had to be loaded.
    fn load(&self, range: &Range<u64>) -> Result<RecordBatch> {
        let rows = self.rows.load()?;
        let positions = rows.column(0).as_primitive::<UInt64Type>().values();
        let [start, end] =
            [range.start, range.end].map(|bound| positions.partition_point(|at| *at < bound));
        if matches!(self.rows, Held::Memory(_)) || end - start > rows.num_rows() / 2 {
            return Ok(rows);
        }
        compact(&take_record_batch(
            &rows,
            &UInt64Array::from_iter_values(start as u64..end as u64),
        )?)
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.span.start < range.end && range.start < self.span.end
    }
}

/// A patched row: its index among the rows that were read, its patch, and its index there.
type Hit = (usize, usize, usize);

/// The patches of some rows that are being read in order, a batch at a time.
pub(super) struct Overlay {
    patches: Vec<(Arc<[usize]>, RecordBatch)>,
    /// For each batch.
    hits: Vec<Vec<Hit>>,
}

impl Overlay {
    /// `batches` has the ascending positions of each batch's rows.
    pub fn new(patches: &[Patch], batches: &[&[i64]]) -> Result<Self> {
        let mut overlay = Self { patches: Vec::new(), hits: vec![Vec::new(); batches.len()] };
        let spans = batches.iter().map(|rows| rows[0] as u64..rows[rows.len() - 1] as u64 + 1);
        let all = spans.clone().reduce(|first, last| first.start..last.end).unwrap_or_default();
        for patch in patches.iter().filter(|patch| patch.overlaps(&all)) {
            let (loaded, number) = (patch.load(&all)?, overlay.patches.len());
            let positions = loaded.column(0).as_primitive::<UInt64Type>().values();
            for ((rows, span), hits) in batches.iter().zip(spans.clone()).zip(&mut overlay.hits) {
                let index_of = |position: u64| positions.partition_point(|other| *other < position);
                let is_unbroken = span.end - span.start == rows.len() as u64;
                for index in index_of(span.start)..index_of(span.end) {
                    let row = match is_unbroken {
                        true => Some((positions[index] - span.start) as usize),
                        false => rows.binary_search(&(positions[index] as i64)).ok(),
                    };
                    hits.extend(row.map(|row| (row, number, index)));
                }
            }
            overlay.patches.push((patch.columns.clone(), loaded));
        }
        Ok(overlay)
    }

    /// The new values of the table's `column` in a batch, or `None` if they equal the `old`.
    pub fn apply(&self, batch: usize, column: usize, old: &ArrayRef) -> Result<Option<ArrayRef>> {
        // The old values stand in for a patch that leaves this column alone.
        let mut arrays: Vec<&dyn Array> = vec![old];
        let mut array_of = vec![0; self.patches.len()];
        for ((columns, rows), array) in self.patches.iter().zip(&mut array_of) {
            if let Ok(index) = columns.binary_search(&column) {
                *array = arrays.len();
                arrays.push(rows.column(1 + index));
            }
        }
        let hits = self.hits[batch].iter().filter(|(_, patch, _)| array_of[*patch] > 0);
        let (before, after): (Vec<_>, Vec<_>) =
            hits.map(|&(row, patch, index)| ((0, row), (array_of[patch], index))).unzip();
        if before.is_empty() || interleave(&arrays, &before)? == interleave(&arrays, &after)? {
            return Ok(None);
        }
        let mut rows: Vec<_> = (0..old.len()).map(|row| (0, row)).collect();
        before.into_iter().zip(after).for_each(|((_, row), new)| rows[row] = new);
        Ok(Some(interleave(&arrays, &rows)?))
    }
}
