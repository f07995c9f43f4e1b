//! lakebed's errors as the exceptions of `lakebed.errors`, and Python's on their way through it.

use std::error::Error as StdError;

use lakebed::arrow::error::ArrowError;
use lakebed::{Error, ErrorKind};
use pyo3::prelude::*;

/// Whatever the caller's own code raised comes back as it was.
pub fn exception(error: Error) -> PyErr {
    let raised = |py: Python<'_>| {
        let mut chain = std::iter::successors(error.source(), |&link| link.source());
        if let Some(own) = chain.find_map(|link| link.downcast_ref::<PyErr>()) {
            return Ok(own.clone_ref(py));
        }
        let class = match error.kind() {
            ErrorKind::NotFound => "NotFoundError",
            ErrorKind::AlreadyExists => "AlreadyExistsError",
            ErrorKind::InvalidInput => "InvalidInputError",
            ErrorKind::Unsupported => "UnsupportedError",
            ErrorKind::Conflict => "ConflictError",
            ErrorKind::Corrupt => "CorruptError",
            ErrorKind::Io => "StorageError",
            ErrorKind::UnknownOutcome => "UnknownOutcomeError",
            _ => "LakebedError",
        };
        py.import("lakebed.errors")?
            .getattr(class)?
            .call1((error.to_string(),))
            .map(PyErr::from_value)
    };
    Python::attach(raised).unwrap_or_else(|failure| failure)
}

pub fn carried(raised: PyErr) -> ArrowError {
    ArrowError::ExternalError(Box::new(raised))
}

pub fn invalid(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidInput, message.to_string())
}
