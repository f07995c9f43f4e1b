//! Decides the types of an input's columns, and converts its batches to them.

use arrow::array::RecordBatch;

use crate::error::{Error, Result};
use crate::format::cast::{Rejection, Strings, check_not_null, convert};
use crate::format::schema::{DataType, Field, Schema};

/// What is known of the columns before the files are read.
#[derive(Clone, Default)]
pub(super) struct KnownTypes {
    /// The user's schema, which has every column.
    pub declared: Option<Schema>,
    /// The schema of the table that the rows are for, which text takes its types from.
    pub table: Option<Schema>,
}

impl KnownTypes {
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.declared.as_ref().or(self.table.as_ref())?.field(name)
    }

    /// The names of the variant columns.
    pub fn variants(&self) -> Vec<String> {
        let fields =
            self.declared.iter().chain(&self.table).take(1).flat_map(|schema| &schema.fields);
        fields
            .filter(|field| field.data_type == DataType::Variant)
            .map(|field| field.name.clone())
            .collect()
    }

    /// The schema of text whose own values suggest `inferred`.
    pub fn of_text(&self, inferred: &Schema) -> Result<Schema> {
        inferred.check_distinct("")?;
        let no_columns = Schema::default();
        let typed = overlay(
            inferred,
            self.declared.as_ref().or(self.table.as_ref()).unwrap_or(&no_columns),
        );
        self.check_declared(&typed).map(|()| typed)
    }

    pub fn check_declared(&self, found: &Schema) -> Result<()> {
        let Some(declared) = &self.declared else { return Ok(()) };
        match found.fields.iter().find(|field| declared.field(&field.name).is_none()) {
            Some(extra) => Err(Error::invalid(format!(
                "the data has a column '{}' that the given schema ({}) lacks",
                extra.name,
                declared.names()
            ))),
            None => Ok(()),
        }
    }
}

/// The fields of `inferred`, each with its type in `known` if it has one there.
fn overlay(inferred: &Schema, known: &Schema) -> Schema {
    Schema::new(inferred.fields.iter().map(|field| {
        let stored = known.field(&field.name);
        let data_type = overlay_type(&field.data_type, stored.map(|stored| &stored.data_type));
        Field {
            nullable: stored.is_none_or(|stored| stored.nullable),
            ..Field::new(&field.name, data_type)
        }
    }))
}

fn overlay_type(inferred: &DataType, known: Option<&DataType>) -> DataType {
    use DataType::{Array, Struct};
    match (inferred, known) {
        (Struct(fields), Some(Struct(known))) if !fields.fields.is_empty() => {
            Struct(overlay(fields, known))
        }
        (Array { element, .. }, Some(Array { element: known, .. })) => {
            DataType::array(overlay_type(element, Some(known)))
        }
        (_, Some(known)) => known.clone(),
        (Struct(fields), None) => Struct(overlay(fields, &Schema::default())),
        (Array { element, .. }, None) => DataType::array(overlay_type(element, None)),
        (DataType::Void, None) => DataType::String,
        (inferred, None) => inferred.clone(),
    }
}

/// Converts each column to its type in `schema`. `place` says where in the file a row is.
pub(super) fn typed(
    batch: &RecordBatch,
    schema: &Schema,
    place: impl Fn(usize) -> String,
) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, column) in batch.schema_ref().fields().iter().zip(batch.columns()) {
        let Field { name, data_type, nullable, .. } = schema.require(field.name())?;
        let checked =
            convert(column, data_type, name, Strings::ConvertAndParseJson).and_then(|column| {
                if *nullable {
                    Ok(column)
                } else {
                    check_not_null(&column, None, name).map(|()| column)
                }
            });
        columns.push((
            name,
            checked.map_err(|rejection: Rejection| rejection.located(&place))?,
            true,
        ));
    }
    Ok(RecordBatch::try_from_iter_with_nullable(columns)?)
}
