//! Operations on a table. Each is a builder that you configure and await.

mod input;
#[cfg(feature = "engine")]
pub(crate) mod merge;
#[cfg(feature = "engine")]
pub(crate) mod read;
#[cfg(feature = "engine")]
mod report;
#[cfg(feature = "engine")]
mod row_changes;
pub(crate) mod write;
mod write_statement;

fn names(columns: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    columns.into_iter().map(Into::into).collect()
}

/// A list of names as `operationParameters` holds it.
fn json_list(names: &[String]) -> String {
    serde_json::Value::from(names).to_string()
}
