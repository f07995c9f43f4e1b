//! Structs of which a change gives only some fields.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{Field as ArrowField, Fields};

use crate::error::Result;
use crate::format::schema::{DataType, Schema};

/// The first column or field of `table`, at any depth, that `given` lacks.
pub(crate) fn first_missing(table: &Schema, given: &Schema) -> Option<String> {
    table.fields.iter().find_map(|field| match given.field(&field.name) {
        Some(found) => missing_field(&field.data_type, &found.data_type, &field.name),
        None => Some(field.name.clone()),
    })
}

/// The same within the column `name`.
pub(super) fn missing_field(stored: &DataType, given: &DataType, name: &str) -> Option<String> {
    match (stored, given) {
        (DataType::Struct(stored), DataType::Struct(given)) => {
            first_missing(stored, given).map(|field| format!("{name}.{field}"))
        }
        (DataType::Array { element: stored, .. }, DataType::Array { element: given, .. })
        | (DataType::Map { value: stored, .. }, DataType::Map { value: given, .. }) => {
            missing_field(stored, given, name)
        }
        _ => None,
    }
}

/// The fields of a struct, each NULL where the struct is. Anything else has none.
struct Children(Vec<(String, ArrayRef)>, usize);

impl Children {
    fn of(parent: &ArrayRef) -> Self {
        let (fields, arrays) = parent.as_struct_opt().map(StructArray::flatten).unwrap_or_default();
        Self(fields.iter().map(|field| field.name().clone()).zip(arrays).collect(), parent.len())
    }

    fn take(&mut self, name: &str) -> ArrayRef {
        let found = self.0.extract_if(.., |(own, _)| own == name).next();
        found.map_or_else(|| Arc::new(NullArray::new(self.1)) as _, |(_, array)| array)
    }

    fn into_struct(self, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        let field = |(name, array): &(String, ArrayRef)| {
            ArrowField::new(name, array.data_type().clone(), true)
        };
        let fields: Fields = self.0.iter().map(field).collect();
        let arrays = self.0.into_iter().map(|(_, array)| array).collect();
        Ok(Arc::new(StructArray::try_new(fields, arrays, nulls)?))
    }
}

/// `parent` with `value` at `path`. As in Spark, a NULL struct becomes one whose other fields are
/// NULL.
pub(super) fn with_field(parent: &ArrayRef, path: &[String], value: ArrayRef) -> Result<ArrayRef> {
    let Some((name, rest)) = path.split_first() else { return Ok(value) };
    let mut children = Children::of(parent);
    let child = with_field(&children.take(name), rest, value)?;
    children.0.push((name.clone(), child));
    children.into_struct(None)
}

/// `new`, of the type `given`, with the fields of `stored` that it lacks taken from `old`. Such a
/// struct is NULL only where both are.
pub(super) fn laid_over(
    old: &ArrayRef,
    new: ArrayRef,
    stored: &DataType,
    given: &DataType,
) -> Result<ArrayRef> {
    let (DataType::Struct(stored), DataType::Struct(given)) = (stored, given) else {
        return Ok(new);
    };
    if first_missing(stored, given).is_none() {
        return Ok(new);
    }
    let (mut children, mut replacements) = (Children::of(old), Children::of(&new));
    for field in &given.fields {
        let (under, over) = (children.take(&field.name), replacements.take(&field.name));
        let stored = &stored.field(&field.name).unwrap_or(field).data_type;
        children.0.push((field.name.clone(), laid_over(&under, over, stored, &field.data_type)?));
    }
    let nulls = old.logical_nulls().zip(new.logical_nulls());
    children.into_struct(nulls.map(|(old, new)| NullBuffer::new(old.inner() | new.inner())))
}
