//! DataFusion: the table provider, the one place where rows are read, and sessions.

pub(crate) mod batches;
pub(crate) mod catalog;
pub(crate) mod change_feed;
mod coercion;
pub(crate) mod condition;
pub(crate) mod dialect;
mod file_columns;
pub(crate) mod file_reader;
pub(crate) mod file_scan;
mod filters;
pub(crate) mod fragment;
mod literals;
mod names;
mod overflow;
pub(crate) mod page_skipping;
pub(crate) mod planner;
pub(crate) mod provider;
pub(crate) mod references;
mod retype;
pub(crate) mod row_provider;
pub(crate) mod row_selection;
pub(crate) mod same;
pub(crate) mod session;
pub(crate) mod sort;
mod statistics;
mod streamed;

use datafusion::error::DataFusionError;

use crate::error::{Error, ErrorKind};

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let kind = match error.find_root() {
            DataFusionError::NotImplemented(_) => ErrorKind::Unsupported,
            DataFusionError::ParquetError(_) => ErrorKind::Corrupt,
            DataFusionError::IoError(_)
            | DataFusionError::ObjectStore(_)
            | DataFusionError::ResourcesExhausted(_) => ErrorKind::Io,
            _ => ErrorKind::InvalidInput,
        };
        // The outer layers only name the optimizer rule that was running.
        let message = match (kind, error.find_root().message()) {
            (ErrorKind::Unsupported, what) => format!("this SQL is not supported: {what}"),
            (_, message) => message.into_owned(),
        };
        Self::wrap_as(kind, message, error)
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
