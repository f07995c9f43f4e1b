//! Operations on a table. Each is a builder that you configure and await.

/// The methods of a builder that has a `commit: Commit`.
#[cfg(feature = "engine")]
macro_rules! commit_settings {
    () => {
        /// Counts the rows that would change, and neither writes nor commits anything.
        pub fn dry_run(mut self, on: bool) -> Self {
            self.commit.dry_run = on;
            self
        }

        /// Does nothing if `app_id` has already committed `version` or a later one.
        pub fn app_transaction(mut self, app_id: impl Into<String>, version: i64) -> Self {
            self.commit.app = Some((app_id.into(), version));
            self
        }
    };
}

#[cfg(feature = "engine")]
pub(crate) mod alter;
#[cfg(feature = "engine")]
pub(crate) mod change;
#[cfg(feature = "engine")]
pub(crate) mod changes;
#[cfg(feature = "engine")]
pub(crate) mod edit;
mod input;
#[cfg(feature = "engine")]
pub(crate) mod merge;
#[cfg(feature = "engine")]
pub(crate) mod optimize;
#[cfg(feature = "engine")]
pub(crate) mod read;
#[cfg(feature = "engine")]
mod replace_where;
#[cfg(feature = "engine")]
pub(crate) mod report;
#[cfg(feature = "engine")]
pub(crate) mod rules;
pub(crate) mod write;
mod write_definition;
pub(crate) mod write_rows;
mod write_statement;

pub(crate) fn names(columns: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    columns.into_iter().map(Into::into).collect()
}

/// A list of names as `operationParameters` holds it.
pub(crate) fn json_list(names: &[String]) -> String {
    serde_json::Value::from(names).to_string()
}
