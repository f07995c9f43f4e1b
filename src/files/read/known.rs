//! What is known of the columns before the files are read.

use crate::error::{Error, Result};
use crate::format::schema::{Field, Schema};

#[derive(Clone, Default)]
pub(super) struct KnownTypes {
    /// The user's schema, which has every column.
    pub declared: Option<Schema>,
    /// The schema of the table that the rows are for, which text takes its types from.
    pub table: Option<Schema>,
}

impl KnownTypes {
    pub fn schema(&self) -> Option<&Schema> {
        self.declared.as_ref().or(self.table.as_ref())
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.schema()?.field(name)
    }

    /// A column that the user did not declare would be lost.
    pub fn check_declared(&self, found: &Schema) -> Result<()> {
        let Some(declared) = &self.declared else { return Ok(()) };
        match found.fields.iter().find(|field| declared.field(&field.name).is_none()) {
            Some(extra) => Err(Error::invalid(format!(
                "the data has a column '{}' that the given schema ({}) lacks; columns match by name, and with header=false and skipRows=1 a CSV file's go by position",
                extra.name,
                declared.names()
            ))),
            None => Ok(()),
        }
    }
}

/// Adds the columns of another file to those of the files before it. `unite` gets each that both
/// have.
pub(super) fn add_columns(
    all: &mut Schema,
    found: &Schema,
    may_differ: bool,
    unite: impl Fn(&mut Field, &Field) -> Result<()>,
) -> Result<()> {
    let is_same = all.fields.len() == found.fields.len()
        && found.fields.iter().all(|field| all.field(&field.name).is_some());
    if !is_same && !may_differ {
        return Err(Error::invalid(format!(
            "its columns are {}, but the files before it have {}; with mergeSchema the missing ones are NULL",
            found.names(),
            all.names()
        )));
    }
    for field in &mut all.fields {
        match found.field(&field.name) {
            Some(other) => unite(field, other)?,
            None => field.nullable = true,
        }
    }
    let new: Vec<_> =
        found.fields.iter().filter(|field| all.field(&field.name).is_none()).collect();
    all.fields.extend(new.into_iter().map(Field::relaxed));
    Ok(())
}
