//! Casts variants to other types.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, MapArray, StringViewArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::kernels::zip::zip;
use arrow::compute::{cast, is_not_null, nullif};
use arrow::datatypes::{DataType as ArrowType, Field as ArrowField, FieldRef};
use parquet_variant::Variant;
use parquet_variant_compute::{GetOptions, VariantArrayBuilder, variant_get};
use parquet_variant_json::VariantToJson;

use crate::error::{Error, Result};
use crate::format::cast::{Strings, brief, convert};
use crate::format::schema::DataType;
use crate::format::variant::{self, assemble, value_at};

/// If it `is_lenient`, whatever is not of its type, at any depth, becomes NULL.
pub(super) fn cast_variants(
    values: ArrayRef,
    to: &ArrowType,
    is_lenient: bool,
) -> Result<ArrayRef> {
    if variant::is_marked(to) {
        return Ok(values);
    }
    let values = nullif(&values, &json_nulls(&values))?;
    if to.is_string() {
        return Ok(cast(&plain_texts(&values)?, to)?);
    }
    let (typed, target) = (
        if to.is_nested() { nested(&values, to, is_lenient)? } else { primitive(&values, to)? },
        DataType::from_arrow(to)?,
    );
    match (0..values.len()).find(|&row| values.is_valid(row) && typed.is_null(row)) {
        Some(row) if !is_lenient => Err(Error::invalid(format!(
            "the variant '{}' is not a valid {target}; try_variant_get gives NULL for such values",
            brief(&plain_texts(&values)?, row)
        ))),
        _ => convert(&typed, &target, "variant_get", Strings::Keep).map_err(|fault| fault.error),
    }
}

fn primitive(values: &ArrayRef, to: &ArrowType) -> Result<ArrayRef> {
    let field = Arc::new(ArrowField::new("", to.clone(), true));
    let typed = variant_get(values, GetOptions::new().with_as_type(Some(field)))?;
    if typed.null_count() == values.null_count() {
        return Ok(typed);
    }
    // Such as a number or a date that JSON had as a string.
    Ok(zip(&is_not_null(&typed)?, &typed, &cast(&plain_texts(values)?, to)?)?)
}

/// Takes objects or lists apart, and casts what is in them.
fn nested(values: &ArrayRef, to: &ArrowType, is_lenient: bool) -> Result<ArrayRef> {
    let rows = (0..values.len()).map(|row| value_at(values.as_struct(), row));
    let rows: Vec<_> = rows.collect::<Result<_>>()?;
    let cast_parts = |parts: &mut dyn Iterator<Item = Option<Variant>>, to: &FieldRef| {
        let mut builder = VariantArrayBuilder::new(rows.len());
        parts.for_each(|part| match part {
            Some(part) => builder.append_variant(part),
            None => builder.append_null(),
        });
        cast_variants(assemble(builder.build().inner())?, to.data_type(), is_lenient)
    };
    let objects = || rows.iter().map(|row| row.as_ref()?.as_object());
    let present = |lengths: &[Option<usize>]| {
        let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|n| n.unwrap_or_default()));
        (offsets, Some(lengths.iter().map(Option::is_some).collect::<NullBuffer>()))
    };
    let (entry_offsets, are_objects) =
        present(&objects().map(|o| Some(o?.len())).collect::<Vec<_>>());
    Ok(match to {
        ArrowType::Struct(fields) => {
            let column =
                |field: &FieldRef| cast_parts(&mut objects().map(|o| o?.get(field.name())), field);
            let columns = fields.iter().map(column).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), columns, are_objects)?)
        }
        ArrowType::Map(entries, _) if let ArrowType::Struct(parts) = entries.data_type() => {
            let pairs = || objects().flatten().flat_map(|object| object.iter());
            let keys = cast_parts(&mut pairs().map(|(key, _)| Some(key.into())), &parts[0])?;
            let items = cast_parts(&mut pairs().map(|(_, item)| Some(item)), &parts[1])?;
            let pairs = StructArray::try_new(parts.clone(), vec![keys, items], None)?;
            Arc::new(MapArray::try_new(entries.clone(), entry_offsets, pairs, are_objects, false)?)
        }
        ArrowType::List(element) => {
            let lists = || rows.iter().map(|row| row.as_ref()?.as_list());
            let (offsets, are_lists) =
                present(&lists().map(|l| Some(l?.len())).collect::<Vec<_>>());
            let elements =
                cast_parts(&mut lists().flatten().flat_map(|l| l.iter()).map(Some), element)?;
            Arc::new(ListArray::try_new(element.clone(), offsets, elements, are_lists)?)
        }
        other => return Err(Error::unsupported(format!("a variant cannot be cast to {other}"))),
    })
}

/// The rows that hold JSON's null, as opposed to no value.
pub(super) fn json_nulls(values: &ArrayRef) -> BooleanArray {
    let encoded = values.as_struct().column(1).as_binary::<i32>();
    (0..values.len())
        .map(|row| Some(values.is_valid(row) && encoded.value(row).first() == Some(&0)))
        .collect()
}

pub(super) fn texts_of(
    values: &ArrayRef,
    text: impl Fn(Variant) -> Result<String>,
) -> Result<StringViewArray> {
    (0..values.len()).map(|row| value_at(values.as_struct(), row)?.map(&text).transpose()).collect()
}

/// Each value as JSON, but without the quotes around a string, a date or the like.
fn plain_texts(values: &ArrayRef) -> Result<StringViewArray> {
    texts_of(values, |value| match value.as_string() {
        Some(text) => Ok(text.to_owned()),
        None => Ok(value.to_json_string()?.trim_matches('"').to_owned()),
    })
}
