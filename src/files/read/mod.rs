//! The one reader, for Rust, the `table` command and SQL.

mod columnar;
pub(crate) mod dataset;
pub(crate) mod discovery;
mod inputs;
mod known;
pub(crate) mod opened;
mod options;
mod text;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::dataset::Request;
use self::discovery::Search;
use self::inputs::Input;
use self::known::KnownTypes;
use self::opened::Opened;
use self::options::{BASE_PATH, NAME_FILTER, ReadOptions};
#[cfg(feature = "engine")]
pub(crate) use self::text::typed_column;
use super::format::FileFormat;

use crate::error::{Error, Result};
use crate::format::schema::Schema;

use crate::storage::options::Options;

use crate::write::source::Source;
#[cfg(feature = "engine")]
use {
    super::options::Known, crate::format::setting::Setting, crate::format::text::parse_timestamp,
    crate::log::AsOf, crate::ops::read::Read, crate::table::Table,
};

/// Reads CSV, JSON, text, Parquet or Arrow files, or a table, as a [`Source`].
///
/// Files match by column name. Text is never given a type that would change a value, and by default
/// a bad record is an error that names its file, line and column.
///
/// ```
/// use lakebed::{FileReader, Options, Table};
///
/// # #[tokio::main] async fn main() -> lakebed::Result<()> {
/// # let directory = tempfile::tempdir()?;
/// let rows = FileReader::new(["examples/orders.csv"]).option("mode", "DROPMALFORMED").load().await?;
/// let table = Table::at(directory.path(), Options::default())?;
/// let report = table.write(rows).partition_by(["day"]).await?;
/// assert_eq!((report.rows, report.bad_records), (40, Some(0)));
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use = "nothing is read until `load` is awaited"]
pub struct FileReader {
    paths: Vec<PathBuf>,
    format: Option<FileFormat>,
    options: Vec<(String, String)>,
    known: KnownTypes,
    storage: Options,
}

impl FileReader {
    /// Each path is a file (gzip and zstd too), a folder, a glob, the URL of any of those in an
    /// object store, or `-` for standard input.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            paths: paths.into_iter().map(Into::into).collect(),
            format: None,
            options: Vec::new(),
            known: KnownTypes::default(),
            storage: Options::default(),
        }
    }

    /// The format, if the files' extensions do not tell it.
    pub fn format(self, format: FileFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Sets an option by Spark's name for it, such as `header`, `sep`, `dateFormat`, `encoding` or
    /// `mode`. `docs/files.md` lists them, and so does the error for an unknown one.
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

    /// How to reach an object store.
    pub fn storage(self, storage: Options) -> Self {
        Self { storage, ..self }
    }

    /// Finds the files and their schema. The rows are then read as the source is consumed.
    pub async fn load(self) -> Result<Source> {
        #[cfg(feature = "engine")]
        if self.format == Some(FileFormat::Delta) {
            let read = self.table_read(|path| Table::at(path, self.storage.clone()))?;
            return Ok(read.stream().await?.into());
        }
        Ok(self.open().await?.source())
    }

    pub(crate) async fn open(self) -> Result<Opened> {
        if self.format == Some(FileFormat::Delta) {
            return Err(Error::unsupported("reading a table needs the Cargo feature 'engine'"));
        }
        Opened::new(self.request().await?).await
    }

    async fn request(self) -> Result<Arc<Request>> {
        let option = |name: &str| {
            self.options
                .iter()
                .rfind(|(key, _)| key.eq_ignore_ascii_case(name))
                .map(|(_, value)| value)
        };
        let name_filter =
            option(NAME_FILTER).map(|pattern| glob::Pattern::new(pattern)).transpose();
        let name_filter = name_filter
            .map_err(|error| Error::invalid(format!("option '{NAME_FILTER}': {error}")))?;
        let search =
            Search { storage: self.storage, base: option(BASE_PATH).cloned(), name_filter };
        // Refused before all of it has been copied.
        if self.format.is_none() && self.paths.iter().any(|path| path == Path::new("-")) {
            return Err(no_format().context("standard input"));
        }
        let inputs = search.find(&self.paths).await?;
        let format = self.format.map_or_else(|| common_format(&inputs), Ok)?;
        if inputs.is_empty() {
            return Err(no_files());
        }
        let options = ReadOptions::parse(&self.options, format)?;
        Ok(Arc::new(Request { inputs, format, options, known: self.known }))
    }

    #[cfg(feature = "engine")]
    pub(crate) fn is_table(&self) -> bool {
        self.format == Some(FileFormat::Delta)
    }

    #[cfg(feature = "engine")]
    pub(crate) fn table_read(&self, table_at: impl FnOnce(&str) -> Result<Table>) -> Result<Read> {
        const TABLE_OPTIONS: &Known = &[(&[FileFormat::Delta], &["versionAsOf", "timestampAsOf"])];
        let ([path], None) = (&self.paths[..], &self.known.declared) else {
            return Err(Error::invalid("the format delta takes one table, and no schema"));
        };
        let mut read = table_at(&path.to_string_lossy())?.read();
        for option in &self.options {
            let setting = Setting::of(option, TABLE_OPTIONS, FileFormat::Delta)?;
            read = read.as_of(match setting.name {
                "versionAsOf" => AsOf::Version(setting.number::<usize>()? as u64),
                _ => AsOf::Timestamp(parse_timestamp(setting.value)?),
            });
        }
        Ok(read)
    }
}

/// Whether a read of files of this format takes the option.
#[cfg(feature = "engine")]
pub(crate) fn is_known_option(option: &(String, String), format: FileFormat) -> bool {
    Setting::of(option, options::KNOWN, format).is_ok()
}

fn no_files() -> Error {
    Error::invalid("there are no files to read")
}

fn no_format() -> Error {
    Error::invalid(
        "its name does not tell its format; give one (--from csv, tsv, json, text, parquet or arrow)",
    )
}

/// CSV and TSV files go together, as each one's separator is found on its own.
fn common_format(inputs: &[Input]) -> Result<FileFormat> {
    let format_of = |input: &Input| {
        let format =
            input.named(FileFormat::of_path(Path::new(&input.name)).ok_or_else(no_format))?;
        Ok::<_, Error>(if format == FileFormat::Tsv { FileFormat::Csv } else { format })
    };
    let first = inputs.first().ok_or_else(no_files)?;
    let format = format_of(first)?;
    for other in inputs {
        if format_of(other)? != format {
            return Err(Error::invalid(format!(
                "{} and {} are of different formats; load them one after the other",
                first.name, other.name
            )));
        }
    }
    Ok(format)
}
