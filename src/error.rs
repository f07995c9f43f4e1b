//! The crate's one error type.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use arrow::error::ArrowError;
use parquet::errors::ParquetError;

/// A result whose error is a lakebed [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, sorted by what the caller should do about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The table, version or file is not there.
    NotFound,
    /// The table exists, and the operation was asked to create it.
    AlreadyExists,
    /// The request or its data is wrong. Fix it; repeating it fails again.
    InvalidInput,
    /// The table or the request needs something that lakebed does not implement.
    Unsupported,
    /// A concurrent commit got in the way. Nothing was committed; run the operation again.
    Conflict,
    /// The table's files are damaged.
    Corrupt,
    /// Storage failed or a resource ran out. Nothing was committed; a retry may help.
    Io,
    /// Storage failed during a commit, which may have landed. Check the history before retrying,
    /// or retry with an application transaction id.
    UnknownOutcome,
}

/// A failure, with a message that names the table and the cause.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    table: Option<String>,
    message: String,
    cause: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Error {
    /// An error for a caller's own stream or store to hand to lakebed.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, table: None, message: message.into(), cause: None }
    }

    /// What the caller should do about this error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Without the table's name.
    #[cfg(feature = "engine")]
    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn corrupt(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Puts what was being worked on in front of the message.
    pub(crate) fn context(self, what: impl fmt::Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }

    /// Names the table, unless the error already belongs to one.
    pub(crate) fn in_table(mut self, table: &str) -> Self {
        self.table.get_or_insert_with(|| table.to_owned());
        self
    }

    /// Wraps a library's error. One of ours that travelled through the library comes back as it was.
    pub(crate) fn wrap(kind: ErrorKind, cause: impl StdError + Send + Sync + 'static) -> Self {
        Self::wrap_as(kind, cause.to_string(), cause)
    }

    pub(crate) fn wrap_as(
        kind: ErrorKind,
        message: String,
        cause: impl StdError + Send + Sync + 'static,
    ) -> Self {
        let mut chain = std::iter::successors(Some(&cause as &dyn StdError), |&e| e.source());
        if let Some(ours) = chain.find_map(|link| link.downcast_ref::<Error>()) {
            return ours.clone();
        }
        Self { kind, table: None, message, cause: Some(Arc::new(cause)) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.table {
            Some(table) => write!(f, "table '{table}': {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(_, cause) => cause.into(),
            other => Self::wrap(ErrorKind::InvalidInput, other),
        }
    }
}

impl From<ParquetError> for Error {
    fn from(error: ParquetError) -> Self {
        Self::wrap(ErrorKind::Corrupt, error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let missing = error.kind() == std::io::ErrorKind::NotFound;
        Self::wrap(if missing { ErrorKind::NotFound } else { ErrorKind::Io }, error)
    }
}

impl From<object_store::Error> for Error {
    fn from(error: object_store::Error) -> Self {
        let kind = match error {
            object_store::Error::NotFound { .. } => ErrorKind::NotFound,
            object_store::Error::AlreadyExists { .. } => ErrorKind::AlreadyExists,
            object_store::Error::NotImplemented { .. }
            | object_store::Error::NotSupported { .. } => ErrorKind::Unsupported,
            _ => ErrorKind::Io,
        };
        // Beside its code and message, a store's reply may repeat the request's keys and tokens.
        let text = error.to_string();
        let Some((request, reply)) = text.split_once("<?xml").or_else(|| text.split_once("<Error"))
        else {
            return Self::wrap(kind, error);
        };
        let element =
            |name: &str| reply.split_once(&format!("<{name}>"))?.1.split(['<', '\n']).next();
        let parts: Vec<_> = ["Code", "Message"].into_iter().filter_map(element).collect();
        Self::new(kind, format!("{request}{}", parts.join(": ")))
    }
}

impl From<std::convert::Infallible> for Error {
    fn from(never: std::convert::Infallible) -> Self {
        match never {}
    }
}

/// Turns "not found" into `None`.
pub(crate) fn optional<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
