//! Schema enforcement: brings each incoming batch to the table's columns, or refuses it.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{
    DataType as ArrowType, Field as ArrowField, Fields, Schema as ArrowSchema, SchemaRef,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::source::Source;
use crate::error::{Error, Result};
use crate::format::cast::{Rejection, Strings, check_not_null, check_precision, convert};
use crate::format::definition::Definition;
use crate::format::evolution::unknown_column;
use crate::format::schema::{DataType, Field, Schema, same_name};

/// Larger batches are cut, so that no array built from one outgrows its offsets or the cache.
const MAX_BATCH_ROWS: usize = 65_536;

/// Batches with the table's columns in the table's order, all of one Arrow schema. A column may
/// keep a layout other than [`DataType::to_arrow`] if the encoder reads that layout directly.
pub(crate) fn conform(
    source: Source,
    definition: Arc<Definition>,
) -> BoxStream<'static, Result<RecordBatch>> {
    conform_to(source, definition.schema.clone(), definition)
}

/// The same with only the table's `columns`.
pub(crate) fn conform_to(
    source: Source,
    columns: Schema,
    definition: Arc<Definition>,
) -> BoxStream<'static, Result<RecordBatch>> {
    let mut conformer =
        Conformer { columns, definition, strings: source.strings, layout: None, rows_seen: 0 };
    let cut =
        |batch: RecordBatch| {
            let starts = (0..batch.num_rows()).step_by(MAX_BATCH_ROWS);
            stream::iter(starts.map(move |start| {
                Ok(batch.slice(start, MAX_BATCH_ROWS.min(batch.num_rows() - start)))
            }))
        };
    source
        .batches
        .map_ok(cut)
        .try_flatten()
        .map(move |batch: Result<_>| conformer.conform(&batch?))
        .boxed()
}

/// The same values under the names and layouts of `schema`.
pub(crate) fn in_layout(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| cast(column, field.data_type()));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns.collect::<Result<_, _>>()?,
        &options,
    )?)
}

/// The memory that a batch's rows take, not counting the rest of buffers that it shares.
pub(crate) fn batch_bytes(batch: &RecordBatch) -> usize {
    let bytes = |column: &ArrayRef| match column.data_type() {
        ArrowType::Utf8View => {
            column.len() * size_of::<u128>() + column.as_string_view().total_buffer_bytes_used()
        }
        ArrowType::BinaryView => {
            column.len() * size_of::<u128>() + column.as_binary_view().total_buffer_bytes_used()
        }
        _ => column
            .to_data()
            .get_slice_memory_size()
            .unwrap_or_else(|_| column.get_buffer_memory_size()),
    };
    batch.columns().iter().map(bytes).sum()
}

/// The column of `batch` for each field of `schema`, matched by name.
pub(crate) fn match_columns(batch: &RecordBatch, schema: &Schema) -> Result<Vec<Option<ArrayRef>>> {
    let mut columns = vec![None; schema.fields.len()];
    for (index, (field, column)) in
        batch.schema_ref().fields().iter().zip(batch.columns()).enumerate()
    {
        let in_place =
            schema.fields.get(index).is_some_and(|stored| same_name(&stored.name, field.name()));
        let position = if in_place { Some(index) } else { schema.position(field.name()) };
        let position = position.ok_or_else(|| unknown_column(field.name(), schema))?;
        if columns[position].replace(column.clone()).is_some() {
            return Err(Error::invalid(format!("the data has column '{}' twice", field.name())));
        }
    }
    Ok(columns)
}

struct Conformer {
    columns: Schema,
    definition: Arc<Definition>,
    strings: Strings,
    /// Set by the first batch.
    layout: Option<SchemaRef>,
    rows_seen: usize,
}

impl Conformer {
    fn conform(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let schema = &self.columns;
        let mut columns = Vec::with_capacity(schema.fields.len());
        for (field, column) in schema.fields.iter().zip(match_columns(batch, schema)?) {
            let place = |row| format!("row {} of the data", self.rows_seen + row + 1);
            columns.push(
                self.column(field, column, batch.num_rows())
                    .map_err(|rejection| rejection.located(place))?,
            );
        }
        self.rows_seen += batch.num_rows();
        let layout = self.layout.get_or_insert_with(|| {
            let field = |(f, column): (&Field, &ArrayRef)| {
                ArrowField::new(&f.name, column.data_type().clone(), f.nullable)
            };
            Arc::new(ArrowSchema::new(
                schema.fields.iter().zip(&columns).map(field).collect::<Fields>(),
            ))
        });
        for (column, field) in columns.iter_mut().zip(layout.fields()) {
            if column.data_type() != field.data_type() {
                *column = cast(column, field.data_type())?;
            }
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(layout.clone(), columns, &options)?)
    }

    fn column(
        &self,
        field: &Field,
        column: Option<ArrayRef>,
        rows: usize,
    ) -> Result<ArrayRef, Rejection> {
        let name = &field.name;
        let column = match column {
            None if field.nullable => new_null_array(&field.data_type.to_arrow(), rows),
            None => {
                return Err(Error::invalid(format!(
                    "column '{name}' is NOT NULL, but the data lacks it"
                ))
                .into());
            }
            Some(column) if self.definition.partition_index(name).is_some() => {
                convert(&column, &field.data_type, name, self.strings)?
            }
            Some(column) => match (column.data_type(), &field.data_type) {
                (ArrowType::Utf8View, DataType::String)
                | (ArrowType::BinaryView, DataType::Binary) => column,
                (ArrowType::LargeUtf8, DataType::String) => cast(&column, &ArrowType::Utf8View)?,
                (ArrowType::LargeBinary, DataType::Binary) => {
                    cast(&column, &ArrowType::BinaryView)?
                }
                (ArrowType::Dictionary(..), DataType::String)
                    if is_plain_string_dictionary(&column) =>
                {
                    column
                }
                (ArrowType::Decimal64(p @ ..=18, s), DataType::Decimal { precision, scale })
                    if (*p, *s) == (*precision, *scale as i8) =>
                {
                    check_precision(&column, &field.data_type, name)?;
                    column
                }
                _ => convert(&column, &field.data_type, name, self.strings)?,
            },
        };
        if !field.nullable {
            check_not_null(&column, None, name)?;
        }
        Ok(column)
    }
}

fn is_plain_string_dictionary(column: &ArrayRef) -> bool {
    let values = column
        .as_dictionary_opt::<arrow::datatypes::Int32Type>()
        .map(|dictionary| dictionary.values());
    values.is_some_and(|values| *values.data_type() == ArrowType::Utf8 && values.null_count() == 0)
}
