//! Whether data of one schema fits a table of another, and the schema that would hold both.

use super::schema::{DataType, Field, Schema};
use super::{variant, widening};
use crate::error::{Error, Result};

/// What becomes of an incoming column that the table lacks.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NewColumns {
    Refuse,
    Add,
    /// It is added, and a column that the data has in a wider type takes that type.
    AddAndWiden,
}

/// Whether values may be converted between two primitive types, provided that none changes.
pub(crate) fn convertible(from: &DataType, to: &DataType) -> bool {
    from == to
        || *from == DataType::Void
        || (from.is_number() && to.is_number())
        || (from.is_temporal() && to.is_temporal())
        || matches!((from, to), (DataType::Struct(parts), DataType::Variant) if variant::is_spelled_out(parts))
}

pub(crate) fn type_mismatch(column: &str, from: &DataType, to: &DataType) -> Error {
    let remedy = match to {
        DataType::Variant => "convert the data with parse_json or CAST",
        _ => "cast the data, or overwrite the table with overwriteSchema",
    };
    Error::invalid(format!(
        "column '{column}' is {to} in the table but {from} in the data; {remedy}"
    ))
}

pub(crate) fn unknown_column(column: &str, table: &Schema) -> Error {
    Error::invalid(format!(
        "the data has a column '{column}'{} that the table lacks (it has {}); drop the column, or \
         add it with mergeSchema (--merge-schema)",
        super::schema::did_you_mean(column, table.fields.iter().map(|field| field.name.as_str())),
        table.names()
    ))
}

/// The table's schema after it takes in `incoming`. Fields match by name; the table keeps its
/// types, spelling and NOT NULLs.
pub(crate) fn accept(table: &Schema, incoming: &Schema, new: NewColumns) -> Result<Schema> {
    accept_fields(table, incoming, new, "")
}

fn accept_fields(
    table: &Schema,
    incoming: &Schema,
    new: NewColumns,
    prefix: &str,
) -> Result<Schema> {
    incoming.check_distinct(prefix)?;
    let mut result = table.clone();
    for field in &incoming.fields {
        let name = format!("{prefix}{}", field.name);
        match table.position(&field.name) {
            Some(index) => {
                let stored = &mut result.fields[index];
                let accepted = accept_type(&stored.data_type, &field.data_type, new, &name)?;
                stored.retype(accepted);
            }
            // The rows already in the table read as NULL here.
            None if new != NewColumns::Refuse => {
                field.check_addable()?;
                result.fields.push(field.relaxed())
            }
            None => return Err(unknown_column(&name, table)),
        }
    }
    Ok(result)
}

fn accept_type(
    table: &DataType,
    incoming: &DataType,
    new: NewColumns,
    name: &str,
) -> Result<DataType> {
    let mut result = table.clone();
    match (&mut result, incoming) {
        (DataType::Struct(stored), DataType::Struct(fields)) => {
            *stored = accept_fields(stored, fields, new, &format!("{name}."))?;
        }
        (DataType::Array { element: stored, .. }, DataType::Array { element, .. }) => {
            **stored = accept_type(stored, element, new, name)?;
        }
        (DataType::Map { key: keys, value: values, .. }, DataType::Map { key, value, .. }) => {
            **keys = accept_type(keys, key, new, name)?;
            **values = accept_type(values, value, new, name)?;
        }
        _ if new == NewColumns::AddAndWiden && widening::is_automatic(table, incoming) => {
            result = incoming.clone();
        }
        _ if convertible(incoming, table) => {}
        _ => return Err(type_mismatch(name, incoming, table)),
    }
    Ok(result)
}

/// Whether every file written with the schema `written` is a valid file of `table`, unchanged.
pub(crate) fn holds_files_of(table: &Schema, written: &Schema) -> bool {
    let counterpart = |field: &Field, among: &Schema| {
        among.fields.iter().position(|other| other.stored_name() == field.stored_name())
    };
    let kept = |old: &Field| {
        counterpart(old, table).map(|at| &table.fields[at]).is_some_and(|new| {
            (new.nullable || !old.nullable)
                && holds_type(&new.data_type, &old.data_type, new.was_widened())
        })
    };
    let fillable = |new: &Field| new.nullable || counterpart(new, written).is_some();
    written.fields.iter().all(kept) && table.fields.iter().all(fillable)
}

fn holds_type(table: &DataType, written: &DataType, widens: bool) -> bool {
    use DataType::{Array, Map, Struct};
    match (table, written) {
        (Struct(table), Struct(written)) => holds_files_of(table, written),
        (Array { element, contains_null }, Array { element: old, contains_null: had_null }) => {
            contains_null >= had_null && holds_type(element, old, widens)
        }
        (
            Map { key, value, value_contains_null },
            Map { key: old_key, value: old_value, value_contains_null: had_null },
        ) => {
            value_contains_null >= had_null
                && holds_type(key, old_key, widens)
                && holds_type(value, old_value, widens)
        }
        _ => table == written || (widens && widening::is_allowed(written, table)),
    }
}
