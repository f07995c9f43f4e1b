//! The kinds of file that rows are read from and written to.

use std::path::Path;
use std::str::FromStr;

use crate::error::{Error, Result};

/// A kind of data file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileFormat {
    /// Separated values, quoted as in RFC 4180.
    Csv,
    /// The same, with tabs.
    Tsv,
    /// One JSON object per line.
    Json,
    /// Apache Parquet.
    Parquet,
    /// Arrow IPC: read as a stream or a file, and written as a stream.
    Arrow,
}

impl FileFormat {
    /// The format that the extension of `path` names.
    pub fn of_path(path: &Path) -> Option<Self> {
        path.extension()?.to_str()?.parse().ok()
    }
}

impl FromStr for FileFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "tsv" | "tab" => Ok(Self::Tsv),
            "json" | "jsonl" | "ndjson" => Ok(Self::Json),
            "parquet" | "pq" => Ok(Self::Parquet),
            "arrow" | "arrows" | "ipc" | "feather" => Ok(Self::Arrow),
            _ => Err(Error::invalid(format!(
                "'{name}' is not a file format: use csv, tsv, json, parquet or arrow"
            ))),
        }
    }
}
