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
    match reserved.into_iter().find_map(|name| schema.field(name)) {
        Some(field) => Err(Error::invalid(format!(
            "with {PROPERTY}, no column may be named '{}'; rename or drop it",
            field.name
        ))),
        None => Ok(()),
    }
}
