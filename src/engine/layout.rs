//! A table's columns as the engine holds them.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, Scalar, StringViewArray};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{cast, nullif};
use arrow::datatypes::{
    DataType as ArrowType, Field as ArrowField, FieldRef, Fields, Schema as ArrowSchema, SchemaRef,
};

use crate::error::Result;
use crate::format::cast::{Rejection, Strings, check_precision, convert};
use crate::format::definition::Definition;
use crate::format::nested::visible_member;
use crate::format::schema::{DataType, Field};

/// A column as the engine sees it: strings are views into Parquet's pages, not copies.
pub(crate) fn engine_field(field: &Field) -> FieldRef {
    let data_type = match field.data_type {
        DataType::String => ArrowType::Utf8View,
        ref other => other.to_arrow(),
    };
    Arc::new(ArrowField::new(&field.name, data_type, field.nullable))
}

pub(crate) fn engine_schema(fields: &[Field]) -> SchemaRef {
    Arc::new(ArrowSchema::new(fields.iter().map(engine_field).collect::<Fields>()))
}

/// Converts a column, without changing any value, to the layout that the engine gives `field`.
pub(crate) fn to_engine(
    array: &ArrayRef,
    field: &Field,
    strings: Strings,
) -> Result<ArrayRef, Rejection> {
    let Field { name, data_type, .. } = field;
    let is_exact = |from: &ArrowType| {
        DataType::from_arrow(from).is_ok_and(|from| from == *data_type)
            && (*data_type == DataType::String || matches!(from, ArrowType::Decimal64(..)))
    };
    let converted = match is_exact(array.data_type()) {
        true => check_precision(array, data_type, name).map(|()| array.clone())?,
        false => convert(array, data_type, name, strings)?,
    };
    Ok(cast(&converted, engine_field(field).data_type())?)
}

/// A column's values as the table would give them back: an empty partition value is stored as NULL.
pub(crate) fn stored_values(
    values: &ArrayRef,
    column: &str,
    table: &Definition,
) -> Result<ArrayRef> {
    if !values.data_type().is_string() || table.partition_index(column).is_none() {
        return Ok(values.clone());
    }
    let empty = cast(&StringViewArray::from(vec![""]), values.data_type())?;
    Ok(nullif(values, &eq(values, &Scalar::new(empty))?)?)
}

pub(crate) fn as_stored(batch: RecordBatch, table: &Definition) -> Result<RecordBatch> {
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns = columns.map(|(field, values)| stored_values(values, field.name(), table));
    Ok(RecordBatch::try_new(batch.schema(), columns.collect::<Result<_>>()?)?)
}

/// The values of a column, or of a field in its structs: NULL where any of those is.
pub(crate) fn leaf_values(batch: &RecordBatch, path: &[String]) -> Result<ArrayRef> {
    let column = batch.column(batch.schema_ref().index_of(&path[0])?).clone();
    path[1..].iter().try_fold(column, |parent, name| {
        let field = parent.as_struct().column_by_name(name).expect("the path is one of its schema");
        visible_member(parent.as_struct(), field)
    })
}
