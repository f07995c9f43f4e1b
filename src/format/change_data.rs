//! The columns and files of the change data feed.

use super::schema::Schema;
use crate::error::{Error, Result};

pub(crate) const PROPERTY: &str = "delta.enableChangeDataFeed";
pub(crate) const CHANGE_TYPE: &str = "_change_type";
pub(crate) const COMMIT_VERSION: &str = "_commit_version";
pub(crate) const COMMIT_TIMESTAMP: &str = "_commit_timestamp";

/// Refuses a table whose own columns have the names of those that the feed adds.
pub(crate) fn check_names(schema: &Schema) -> Result<()> {
    let reserved = [CHANGE_TYPE, COMMIT_VERSION, COMMIT_TIMESTAMP];
    match reserved.into_iter().find_map(|name| schema.field(name)) {
        Some(field) => Err(Error::invalid(format!(
            "with {PROPERTY}, no column may be named '{}'; rename or drop it",
            field.name
        ))),
        None => Ok(()),
    }
}

#[cfg(feature = "engine")]
pub(crate) use self::files::*;

#[cfg(feature = "engine")]
mod files {
    use super::super::definition::Definition;
    use super::super::schema::{DataType, Field};
    use super::*;

    pub(crate) const DIRECTORY: &str = "_change_data/";
    pub(crate) const INSERT: &str = "insert";
    pub(crate) const DELETE: &str = "delete";
    pub(crate) const PREIMAGE: &str = "update_preimage";
    pub(crate) const POSTIMAGE: &str = "update_postimage";

    /// The table as its change files hold it, with [`CHANGE_TYPE`] as the last column.
    pub(crate) fn definition(table: &Definition) -> Result<Definition> {
        check_names(&table.schema)?;
        let mut schema = table.schema.clone();
        schema.fields.push(Field::new(CHANGE_TYPE, DataType::String));
        let definition =
            Definition::assemble(table.protocol.clone(), table.metadata.clone(), schema)?;
        Ok(Definition { stats_leaves: Vec::new(), ..definition })
    }
}
