//! Finds what a path names in a schema, through structs, lists and maps.

use crate::error::{Error, Result};
use crate::format::schema::{DataType, Field, Schema};

/// The part of `data_type` that `path` leads to.
pub(super) fn type_within<'a>(
    data_type: &'a mut DataType,
    path: &[String],
) -> Result<&'a mut DataType> {
    let Some((step, rest)) = path.split_first() else { return Ok(data_type) };
    let inner = match (data_type, step.to_ascii_lowercase().as_str()) {
        (DataType::Struct(schema), _) => &mut named(schema, step)?.data_type,
        (DataType::Array { element: inner, .. }, "element")
        | (DataType::Map { key: inner, .. }, "key")
        | (DataType::Map { value: inner, .. }, "value") => inner,
        (other, _) => return Err(not_a_struct(other)),
    };
    type_within(inner, rest)
}

fn not_a_struct(data_type: &DataType) -> Error {
    Error::invalid(match data_type {
        DataType::Array { .. } => format!("{data_type} is a list; reach into it with .element"),
        DataType::Map { .. } => format!("{data_type} is a map; reach into it with .key or .value"),
        _ => format!("{data_type} has no fields"),
    })
}

pub(super) fn position(schema: &Schema, name: &str) -> Result<usize> {
    schema.require(name).map(|_| schema.position(name).expect("it was found"))
}

fn named<'a>(schema: &'a mut Schema, name: &str) -> Result<&'a mut Field> {
    let position = position(schema, name)?;
    Ok(&mut schema.fields[position])
}

/// The struct at `path`, or the table's columns if that is empty.
pub(super) fn struct_at<'a>(table: &'a mut Schema, path: &[String]) -> Result<&'a mut Schema> {
    let Some((column, rest)) = path.split_first() else { return Ok(table) };
    let within = |error: Error| error.context(format_args!("in '{}'", path.join(".")));
    match type_within(&mut named(table, column)?.data_type, rest).map_err(within)? {
        DataType::Struct(schema) => Ok(schema),
        other => Err(within(not_a_struct(other))),
    }
}

/// The struct that holds the field at `path`, and that field's position in it.
pub(super) fn place_of<'a>(
    table: &'a mut Schema,
    path: &[String],
) -> Result<(&'a mut Schema, usize)> {
    let (name, parent) = path.split_last().ok_or_else(|| Error::invalid("empty column path"))?;
    let siblings = struct_at(table, parent)?;
    let position = position(siblings, name)?;
    Ok((siblings, position))
}

pub(super) fn field_at<'a>(table: &'a mut Schema, path: &[String]) -> Result<&'a mut Field> {
    place_of(table, path).map(|(siblings, position)| &mut siblings.fields[position])
}
