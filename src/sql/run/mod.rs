//! What each kind of statement does.

mod admin;
mod catalog;
mod change;
mod completion;
mod create;
mod defaults;
mod describe;
mod insert;
mod plans;
mod query;
mod show;

use std::sync::Arc;

use arrow::array::RecordBatch;

use crate::error::Result;
use crate::storage::is_remote;

pub(super) fn no_result() -> RecordBatch {
    RecordBatch::new_empty(Arc::new(arrow::datatypes::Schema::empty()))
}

impl super::session::Session {
    /// A location as it is kept, for processes that start elsewhere.
    fn absolute(&self, location: &str) -> Result<String> {
        if is_remote(location)?
            || location.starts_with("file:")
            || self.catalog.options.store.is_some()
        {
            return Ok(location.to_owned());
        }
        Ok(std::path::absolute(location)?.display().to_string())
    }
}
