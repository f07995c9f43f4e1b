//! The one writer, for Rust, the `table` command and SQL.

pub(crate) mod batch_writer;
mod folder;
mod one_file;
pub(crate) mod options;
mod text;
mod text_parts;

use std::path::Path;
use std::sync::Arc;

use self::folder::Folder;
use self::options::WriteOptions;
use super::format::{Compression, FileFormat};

use crate::error::{Error, Result};
use crate::format::Version;
use crate::format::definition::Definition;
use crate::format::draft::Draft;
use crate::format::schema::{DataType, Schema};
use crate::ops::names;

use crate::ops::write::SaveMode;
use crate::storage::Storage;
use crate::storage::options::Options;
use crate::table::Table;
use crate::write::source::Source;
#[cfg(feature = "engine")]
use {crate::engine::sort::sorted, crate::ops::report::counts_row, arrow::array::RecordBatch};

/// What [`FileWriter::save`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SaveReport {
    /// False if it was ignored.
    pub written: bool,
    /// Rows written.
    pub rows: u64,
    /// Files written.
    pub files_added: u64,
    /// Their size.
    pub bytes_added: u64,
    /// Files that an overwrite replaced.
    pub files_removed: u64,
    /// For a table, the version that it committed or found.
    pub version: Option<Version>,
}

#[cfg(feature = "engine")]
impl SaveReport {
    /// The report as one row.
    pub fn to_batch(&self) -> RecordBatch {
        let counts = [
            ("numRows", self.rows),
            ("numFilesAdded", self.files_added),
            ("numFilesRemoved", self.files_removed),
            ("numBytesAdded", self.bytes_added),
        ];
        counts_row(self.version, self.written, counts.into())
    }
}

/// Saves rows as a table, or as CSV, JSON, text, Parquet or Arrow files.
///
/// As in Spark, files go into a folder. A save that fails leaves what was there.
///
/// ```
/// use lakebed::{FileFormat, FileWriter, SaveMode, Session};
///
/// # #[tokio::main] async fn main() -> lakebed::Result<()> {
/// # let directory = tempfile::tempdir()?;
/// let rows = Session::default().sql("SELECT * FROM csv.`examples/orders.csv`").await?;
/// let writer = FileWriter::new(rows).format(FileFormat::Json).mode(SaveMode::Overwrite);
/// let report = writer.option("compression", "gzip").partition_by(["day"]).save(directory.path()).await?;
/// assert_eq!(report.rows, 40);
/// # Ok(()) }
/// ```
#[must_use = "nothing is written until `save` is awaited"]
pub struct FileWriter {
    rows: Source,
    pub(crate) format: Option<FileFormat>,
    pub(crate) mode: SaveMode,
    pub(crate) options: Vec<(String, String)>,
    pub(crate) partition_by: Vec<String>,
    pub(crate) buckets: Option<(u32, Vec<String>)>,
    #[cfg_attr(not(feature = "engine"), expect(dead_code))]
    pub(crate) sort_by: Vec<String>,
    storage: Options,
}

impl FileWriter {
    /// A writer of these rows.
    pub fn new(rows: impl Into<Source>) -> Self {
        let (format, mode, options, partition_by, buckets, sort_by, storage) = Default::default();
        Self { rows: rows.into(), format, mode, options, partition_by, buckets, sort_by, storage }
    }

    /// By default it is the one that the path's extension names, or else a table.
    pub fn format(self, format: FileFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// What to do if something is there. By default that is an error.
    pub fn mode(self, mode: SaveMode) -> Self {
        Self { mode, ..self }
    }

    /// Sets an option by Spark's name for it, such as `header`, `sep` or `compression`, or for a
    /// table one of [`Write::OPTIONS`](crate::Write::OPTIONS). With `singleFile`, the path is the
    /// file itself.
    pub fn option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.push((key.into(), value.into()));
        self
    }

    /// Gives each value of these columns a `column=value` folder.
    pub fn partition_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { partition_by: names(columns), ..self }
    }

    /// For a table; see [`Write::bucket_by`](crate::Write::bucket_by).
    pub fn bucket_by(
        self,
        buckets: u32,
        columns: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { buckets: Some((buckets, names(columns))), ..self }
    }

    /// Sorts the rows of each partition.
    #[cfg(feature = "engine")]
    pub fn sort_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { sort_by: names(columns), ..self }
    }

    /// How to reach an object store, and how much memory to use.
    pub fn storage(self, storage: Options) -> Self {
        Self { storage, ..self }
    }

    /// Writes the rows to a path or URL.
    pub async fn save(self, path: impl AsRef<Path>) -> Result<SaveReport> {
        let path = path.as_ref();
        let format = self.format.or(FileFormat::of_path(path)).unwrap_or(FileFormat::Delta);
        if format == FileFormat::Delta {
            let table = Table::at(path, self.storage.clone())?;
            return self.save_table(&table).await;
        }
        let location = path
            .to_str()
            .ok_or_else(|| Error::invalid(format!("the path {path:?} is not UTF-8")))?;
        crate::storage::is_remote(location)?;
        self.save_files(location, format)
            .await
            .map_err(|error| error.context(format_args!("cannot write {location}")))
    }

    pub(crate) async fn save_table(self, table: &Table) -> Result<SaveReport> {
        let mut write = table.write(self.rows).mode(self.mode);
        #[cfg(feature = "engine")]
        {
            write = write.sort_by(self.sort_by);
        }
        write = if self.partition_by.is_empty() {
            write
        } else {
            write.partition_by(self.partition_by)
        };
        write = self
            .buckets
            .into_iter()
            .fold(write, |write, (count, columns)| write.bucket_by(count, columns));
        let report = self
            .options
            .iter()
            .try_fold(write, |write, (key, value)| write.option(key, value))?
            .await?;
        Ok(SaveReport {
            written: report.committed,
            rows: report.rows,
            files_added: report.files_added,
            bytes_added: report.bytes_added,
            files_removed: report.files_removed,
            version: Some(report.version),
        })
    }

    async fn save_files(mut self, location: &str, format: FileFormat) -> Result<SaveReport> {
        if self.buckets.is_some() {
            return Err(Error::invalid(
                "only a table has buckets, as files have nowhere to record them",
            ));
        }
        let mut options = WriteOptions::parse(&self.options, format)?;
        options.compression = options.compression.or(Compression::of_path(Path::new(location)));
        if options.single_file && location.ends_with('/') {
            return Err(Error::invalid(format!(
                "it names a folder, and this {format} output is one file"
            )));
        }
        if options.single_file {
            return self.save_one_file(location, options).await;
        }
        let storage = Arc::new(Storage::new(location, self.storage.clone())?);
        let Some(folder) =
            Folder::open(storage.clone(), self.mode, format, &self.partition_by).await?
        else {
            return Ok(SaveReport::default());
        };
        let (source, table) = self.shaped(&storage).await?;
        folder.save(source, &table, self.mode, options).await
    }

    /// The rows in their order, and a table that would hold them.
    async fn shaped(&mut self, storage: &Storage) -> Result<(Source, Arc<Definition>)> {
        let source = std::mem::replace(&mut self.rows, Vec::new().into()).certain().await?;
        let mut schema: Schema = source.schema.clone()?.relaxed();
        schema
            .fields
            .iter_mut()
            .filter(|field| field.data_type == DataType::Void)
            .for_each(|field| field.data_type = DataType::String);
        let mut draft = Draft::new(storage.unique_id(), storage.now_ms(), schema);
        draft.partition_columns = self.partition_by.clone();
        let table = Arc::new(draft.finish(|| storage.unique_id())?);
        #[cfg(feature = "engine")]
        if !self.sort_by.is_empty() {
            return Ok((
                sorted(source, &table, &self.sort_by, storage.options.memory_limit).await?,
                table,
            ));
        }
        Ok((source, table))
    }
}
