//! A merge's source, read once and kept, since the merge may have to run again.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::{BatchCoalescer, concat, interleave_record_batch, sort};
use futures::{StreamExt, TryStreamExt};

use crate::engine::file_scan::engine_schema;
use crate::error::{Error, Result};
use crate::format::cast::brief;
use crate::format::definition::Definition;
use crate::format::evolution::{self, NewColumns};
use crate::format::schema::{DataType, Schema};
use crate::format::value::Value;
use crate::scan::predicate::{Predicate, col};
use crate::write::conform::{conform, in_layout};
use crate::write::source::Source;

const BATCH_ROWS: usize = 8192;
/// With more rows than this, files are pruned by the keys' range and not by each key.
const MAX_LISTED_KEYS: usize = 100_000;

pub(super) struct SourceRows {
    pub schema: Schema,
    pub keys: Vec<String>,
    /// Of the table's columns. All but the last have [`BATCH_ROWS`] rows.
    pub batches: Vec<RecordBatch>,
    /// True for every row of the table that may match.
    pub key_predicate: Predicate,
}

impl SourceRows {
    pub async fn load(
        source: Source,
        definition: &Arc<Definition>,
        keys: &[String],
    ) -> Result<Self> {
        let schema = definition.schema.clone();
        let keys = schema.require_all(keys).map_err(|error| error.context("cannot merge"))?;
        let incoming = source.schema.clone()?;
        // An empty list of batches has no schema to check.
        if !incoming.fields.is_empty() {
            check_same_fields(&schema, &incoming, "")?;
            evolution::accept(&schema, &incoming, NewColumns::Refuse)?;
        }

        let layout = engine_schema(&schema.fields);
        let mut coalescer = BatchCoalescer::new(layout.clone(), BATCH_ROWS);
        let mut conformed = conform(source, definition.clone()).fuse();
        while let Some(batch) = conformed.try_next().await? {
            coalescer.push_batch(in_layout(&batch, &layout)?)?;
        }
        coalescer.finish_buffered_batch()?;
        let batches: Vec<_> = std::iter::from_fn(|| coalescer.next_completed_batch()).collect();
        let conditions =
            keys.iter().map(|key| key_condition(&batches, key)).collect::<Result<_>>()?;
        Ok(Self { schema, keys, batches, key_predicate: Predicate::And(conditions) })
    }

    pub fn len(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    pub fn take(&self, rows: &[usize]) -> Result<Vec<RecordBatch>> {
        let batches: Vec<_> = self.batches.iter().collect();
        let take = |rows: &[usize]| {
            let positions: Vec<_> =
                rows.iter().map(|row| (row / BATCH_ROWS, row % BATCH_ROWS)).collect();
            Ok(interleave_record_batch(&batches, &positions)?)
        };
        rows.chunks(BATCH_ROWS).map(take).collect()
    }

    pub fn describe_key(&self, row: usize) -> String {
        let batch = &self.batches[row / BATCH_ROWS];
        let part =
            |key: &String| format!("{key} = {}", brief(key_column(batch, key), row % BATCH_ROWS));
        self.keys.iter().map(part).collect::<Vec<_>>().join(", ")
    }
}

pub(super) fn key_column<'a>(batch: &'a RecordBatch, key: &str) -> &'a ArrayRef {
    batch.column_by_name(key).expect("a key is a column of the table")
}

/// An update takes every value from the source, so a field that it lacks would erase data.
fn check_same_fields(table: &Schema, source: &Schema, prefix: &str) -> Result<()> {
    if let Some(extra) = source.fields.iter().find(|field| table.field(&field.name).is_none()) {
        return Err(Error::invalid(format!(
            "the source has a column '{prefix}{}' that the table lacks (it has {}); drop it from the source",
            extra.name,
            table.names()
        )));
    }
    for field in &table.fields {
        let name = format!("{prefix}{}", field.name);
        match (&field.data_type, source.field(&field.name).map(|found| &found.data_type)) {
            (_, None) => {
                return Err(Error::invalid(format!(
                    "the source lacks the column '{name}'; a merge needs every column"
                )));
            }
            (DataType::Struct(stored), Some(DataType::Struct(given))) => {
                check_same_fields(stored, given, &format!("{name}."))?
            }
            _ => {}
        }
    }
    Ok(())
}

fn key_condition(batches: &[RecordBatch], key: &str) -> Result<Predicate> {
    let columns: Vec<&dyn Array> =
        batches.iter().map(|batch| key_column(batch, key).as_ref()).collect();
    let Some(first) = columns.first() else { return Ok(Predicate::Constant(false)) };
    let anywhere = Predicate::Opaque(format!("{key} is in the source"));
    if first.data_type().is_nested() {
        return Ok(anywhere);
    }
    // NULLs sort first, and match nothing.
    let sorted = sort(&concat(&columns)?, None)?;
    let rows = sorted.null_count()..sorted.len();
    let value = |row| Value::at(&sorted, row).expect("the column is of a primitive type");
    if rows.len() <= MAX_LISTED_KEYS {
        let mut values: Vec<_> = rows.map(value).collect();
        values.dedup();
        return Ok(col(key).is_in(values));
    }
    // NaN can sort to either end.
    if first.data_type().is_floating() {
        return Ok(anywhere);
    }
    Ok(col(key).gt_eq(value(rows.start)).and(col(key).lt_eq(value(rows.end - 1))))
}
