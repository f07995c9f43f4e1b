//! Data files as the source of a write.

use std::path::PathBuf;

use futures::{StreamExt, future, stream};

use super::csv::CsvOptions;
use super::format::FileFormat;
use super::inputs::{self, Unit};
use super::typing::KnownTypes;
use super::{columnar, csv, json};
use crate::error::{Error, Result};
use crate::format::schema::Schema;
use crate::storage::task;
use crate::write::source::Source;

/// Batches that each unit may have waiting.
const BATCHES_AHEAD: usize = 3;

/// Reads local CSV, JSON Lines, Parquet or Arrow files as a [`Source`].
///
/// Files match by column name. Text is never given a type that would change a value, and a bad
/// record is an error that names its file, line and column.
///
/// ```
/// use lakebed::{FileReader, Options, Table};
///
/// # #[tokio::main] async fn main() -> lakebed::Result<()> {
/// # let directory = tempfile::tempdir()?;
/// let rows = FileReader::new(["examples/orders.csv"]).load().await?;
/// let table = Table::at(directory.path(), Options::default())?;
/// assert!(table.write(rows).partition_by(["day"]).await?.files_added > 1);
/// # Ok(()) }
/// ```
#[must_use = "nothing is read until `load` is awaited"]
pub struct FileReader {
    paths: Vec<PathBuf>,
    format: Option<FileFormat>,
    options: Vec<(String, String)>,
    known: KnownTypes,
}

impl FileReader {
    /// Each path is a file (`.gz` and `.zst` too), a folder, a glob, or `-` for standard input.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            paths: paths.into_iter().map(Into::into).collect(),
            format: None,
            options: Vec::new(),
            known: KnownTypes::default(),
        }
    }

    /// The format, if the files' extensions do not tell it.
    pub fn format(self, format: FileFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Sets a CSV option by Spark's name for it: `header` and `inferSchema` (both true by default),
    /// `sep`, `quote`, `escape`, `comment` or `nullValue`.
    pub fn option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.push((key.into(), value.into()));
        self
    }

    /// Converts the data to these columns. It may lack nullable ones, but have no others.
    pub fn schema(mut self, schema: Schema) -> Self {
        self.known.declared = Some(schema);
        self
    }

    /// Gives text the types that its columns have in a table. Other columns are inferred.
    pub fn types_from(mut self, table: Schema) -> Self {
        self.known.table = Some(table);
        self
    }

    /// Finds the schema, which for text of unknown types takes a pass over all of it. The rows are
    /// then read as the source is consumed.
    pub async fn load(self) -> Result<Source> {
        let (schema, units, rows) = task::blocking(move || self.open()).await?;
        // Each unit starts in the background as it enters the window.
        let started = stream::iter(units)
            .map(|unit| future::ready(task::iterate(task::Work::Computing, BATCHES_AHEAD, unit)));
        Ok(Source {
            rows,
            ..Source::new(schema, started.buffered(task::cores()).flatten().boxed())
        })
    }

    fn open(self) -> Result<(Schema, Vec<Unit>, Option<u64>)> {
        let inputs = inputs::resolve(&self.paths, self.format)?;
        let first = inputs.first().ok_or_else(|| Error::invalid("there are no files to read"))?;
        let is_csv = |format| matches!(format, FileFormat::Csv | FileFormat::Tsv);
        if let Some(other) = inputs.iter().find(|input| {
            input.format != first.format && !(is_csv(input.format) && is_csv(first.format))
        }) {
            return Err(Error::invalid(format!(
                "{} and {} are of different formats; load them one after the other",
                first.name, other.name
            )));
        }
        if let Some((key, _)) = self.options.first().filter(|_| !is_csv(first.format)) {
            return Err(Error::unsupported(format!(
                "option '{key}' is not supported for {}",
                first.name
            )));
        }
        let uncounted = |(schema, units)| (schema, units, None);
        let (found, units, rows) = match first.format {
            FileFormat::Csv | FileFormat::Tsv => {
                csv::open(&inputs, CsvOptions::parse(&self.options)?, &self.known).map(uncounted)
            }
            FileFormat::Json => json::open(&inputs, &self.known).map(uncounted),
            FileFormat::Parquet | FileFormat::Arrow => columnar::open(&inputs, &self.known),
        }?;
        Ok((self.known.declared.unwrap_or(found), units, rows))
    }
}
