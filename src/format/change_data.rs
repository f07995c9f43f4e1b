//! The columns of the change data feed.

use super::schema::Schema;
use crate::error::{Error, Result};

pub(crate) const PROPERTY: &str = "delta.enableChangeDataFeed";
pub(crate) const CHANGE_TYPE: &str = "_change_type";
pub(crate) const COMMIT_VERSION: &str = "_commit_version";
pub(crate) const COMMIT_TIMESTAMP: &str = "_commit_timestamp";

/// Refuses a table whose own columns have the names of those that the feed adds.
pub(crate) fn check_names(schema: &Schema) -> Result<()> {
    let reserved = [CHANGE_TYPE, COMMIT_VERSION, COMMIT_TIMESTAMP];
    let is_reserved = |name: &str| reserved.iter().any(|known| known.eq_ignore_ascii_case(name));
    match schema.fields.iter().find(|f| is_reserved(&f.name) || is_reserved(f.stored_name())) {
        Some(field) if !is_reserved(&field.name) => Err(Error::invalid(format!(
            "with {PROPERTY}, no column may be stored as '{}'; copy '{}' to a new column, and drop it",
            field.stored_name(),
            field.name
        ))),
        Some(field) => Err(Error::invalid(format!(
            "with {PROPERTY}, no column may be named '{}'; drop it, or write the table without that name",
            field.name
        ))),
        None => Ok(()),
    }
}
