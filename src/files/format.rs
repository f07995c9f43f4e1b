//! The kinds of file that rows are read from and written to.

use std::fmt;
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
    /// JSON objects: written one per line, and read like that or from an array.
    Json,
    /// Apache Parquet.
    Parquet,
    /// Arrow IPC: read as a stream or a file, and written as a stream.
    Arrow,
    /// Lines of text, as the one column `value`.
    Text,
    /// Not a file but a table.
    Delta,
}

/// The first name of each is the one that it is printed with.
const NAMES: [(FileFormat, &[&str]); 7] = [
    (FileFormat::Csv, &["csv"]),
    (FileFormat::Tsv, &["tsv", "tab"]),
    (FileFormat::Json, &["json", "jsonl", "ndjson"]),
    (FileFormat::Parquet, &["parquet", "pq"]),
    (FileFormat::Arrow, &["arrow", "arrows", "ipc", "feather"]),
    (FileFormat::Text, &["text", "txt"]),
    (FileFormat::Delta, &["delta"]),
];

impl FileFormat {
    /// The format that the extension of `path` names, before any `.gz` or `.zst`. A `.txt` file may
    /// hold anything, so it has none.
    pub fn of_path(path: &Path) -> Option<Self> {
        let plain = Compression::of_path(path).map_or(path.to_owned(), |_| path.with_extension(""));
        let named = plain.extension()?.to_str()?.parse().ok();
        named.filter(|format| !matches!(format, Self::Text | Self::Delta))
    }

    pub(crate) fn is_columnar(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow)
    }
}

impl FromStr for FileFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let named = NAMES.iter().find(|(_, names)| names.contains(&&*name.to_ascii_lowercase()));
        named.map(|(format, _)| *format).ok_or_else(|| {
            Error::invalid(format!(
                "'{name}' is not a file format: use csv, tsv, json, text, parquet, arrow or delta"
            ))
        })
    }
}

impl fmt::Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            NAMES.iter().find(|(format, _)| format == self).map_or("", |(_, names)| names[0]),
        )
    }
}

/// Of a whole file.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of_path(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        [Self::Gzip, Self::Zstd]
            .into_iter()
            .find(|kind| extension.eq_ignore_ascii_case(kind.extension()))
    }

    pub fn of_start(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1F, 0x8B, ..] => Some(Self::Gzip),
            [0x28, 0xB5, 0x2F, 0xFD, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Gzip => "gz",
            Self::Zstd => "zst",
        }
    }
}
