//! As many of a merge's source rows as fit in memory at once.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use arrow::compute::{filter_record_batch, interleave};
use arrow::datatypes::{
    DataType as ArrowType, Field as ArrowField, Fields, Schema as ArrowSchema, SchemaRef,
};
use datafusion::common::ScalarValue;
use datafusion::datasource::MemTable;

use crate::engine::catalog::Relation;
use crate::engine::layout::engine_schema;
use crate::error::Result;
use crate::format::cast::{Strings, describe_row};
use crate::format::schema::Schema;

/// The column that identifies a row within its chunk.
pub(crate) const SOURCE_ROW: &str = "__lakebed_source_row";

/// The batch and the row that a value of [`SOURCE_ROW`] stands for.
pub(crate) fn place_of(id: u64) -> (usize, usize) {
    ((id >> u32::BITS) as usize, id as u32 as usize)
}

pub(crate) fn id_of(batch: usize, row: usize) -> u64 {
    (batch as u64) << u32::BITS | row as u64
}

#[derive(Clone)]
pub(crate) struct SourceChunk {
    pub columns: Arc<Schema>,
    pub strings: Strings,
    /// Of `columns` and then [`SOURCE_ROW`].
    pub batches: Arc<[RecordBatch]>,
    /// How many rows of the source come before these, unless they have been reordered.
    first_row: Option<u64>,
    layout: SchemaRef,
    /// The rows that queries see.
    shown: Arc<[RecordBatch]>,
}

impl SourceChunk {
    pub fn new(
        columns: Arc<Schema>,
        strings: Strings,
        batches: Vec<RecordBatch>,
        first_row: Option<u64>,
    ) -> Result<Self> {
        let id = Arc::new(ArrowField::new(SOURCE_ROW, ArrowType::UInt64, false));
        let fields: Fields =
            engine_schema(&columns.fields).fields().iter().cloned().chain([id]).collect();
        let layout = Arc::new(ArrowSchema::new(fields));
        let with_ids = |(index, batch): (usize, RecordBatch)| {
            let ids =
                UInt64Array::from_iter_values(id_of(index, 0)..id_of(index, batch.num_rows()));
            let columns = batch.into_parts().1.into_iter().chain([Arc::new(ids) as ArrayRef]);
            RecordBatch::try_new(layout.clone(), columns.collect())
        };
        let batches: Arc<[_]> =
            batches.into_iter().enumerate().map(with_ids).collect::<Result<_, _>>()?;
        Ok(Self { columns, strings, shown: batches.clone(), batches, first_row, layout })
    }

    /// The same chunk, of which queries see only the rows that `keep` has true for, by batch.
    pub fn only(&self, keep: impl Iterator<Item = BooleanArray>) -> Result<Self> {
        let shown =
            self.batches.iter().zip(keep).map(|(batch, keep)| filter_record_batch(batch, &keep));
        Ok(Self { shown: shown.collect::<Result<_, _>>()?, ..self.clone() })
    }

    /// The same rows with `value` in all of one column.
    pub fn with_constant(&self, column: &str, value: &ScalarValue) -> Result<Self> {
        let position = self.layout.index_of(column)?;
        let fill = |batch: &RecordBatch| {
            let mut columns = batch.columns().to_vec();
            columns[position] = value.to_array_of_size(batch.num_rows())?;
            Ok(RecordBatch::try_new(self.layout.clone(), columns)?)
        };
        let batches: Arc<[_]> = self.batches.iter().map(fill).collect::<Result<_>>()?;
        Ok(Self { shown: batches.clone(), batches, ..self.clone() })
    }

    pub fn len(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    pub fn relation(&self) -> Result<Relation> {
        let table = Arc::new(MemTable::try_new(self.layout.clone(), vec![self.shown.to_vec()])?);
        Ok(Relation { table, columns: Schema::clone(&self.columns) })
    }

    pub fn take(&self, column: usize, places: &[(usize, usize)]) -> Result<ArrayRef> {
        if places.is_empty() {
            return Ok(arrow::array::new_empty_array(self.layout.field(column).data_type()));
        }
        let arrays: Vec<_> =
            self.batches.iter().map(|batch| batch.column(column).as_ref()).collect();
        Ok(interleave(&arrays, places)?)
    }

    /// The row's number in the source, counted from one, if that is known.
    pub fn number(&self, id: u64) -> Option<u64> {
        let (batch, row) = place_of(id);
        let before: usize = self.batches[..batch].iter().map(RecordBatch::num_rows).sum();
        self.first_row.map(|first| first + (before + row + 1) as u64)
    }

    pub fn describe(&self, id: u64) -> String {
        let (batch, row) = place_of(id);
        let values = describe_row(&self.batches[batch], row);
        match self.number(id) {
            Some(number) => format!("row {number} of the source ({values})"),
            None => format!("the source row ({values})"),
        }
    }
}
