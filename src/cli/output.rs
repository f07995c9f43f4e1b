//! Where results go, and in what format.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use console::Term;
use futures::{StreamExt, TryStreamExt, stream};
use tempfile::NamedTempFile;

use super::args::{ExportArgs, Format};
use super::grid::{Grid, Screen};
use super::progress::Progress;
use crate::{
    BatchWriter, Batches, Error, ErrorKind, FileFormat, FileWriter, Options, Result, SaveMode,
    Source,
};

pub struct Output {
    writer: Box<dyn Write + Send>,
    /// `None` for the grid that people read.
    format: Option<FileFormat>,
    /// A file is written beside its place and then moved there, so a failure leaves the old one.
    pending: Option<(NamedTempFile, PathBuf)>,
    screen: Screen,
    options: Vec<(String, String)>,
    /// Set where the result goes to the library's writer, and not to a stream.
    export: Option<Export>,
}

struct Export {
    path: PathBuf,
    args: ExportArgs,
    storage: Options,
}

impl Export {
    /// `None` for a plain local file, which is replaced.
    fn of(path: &Path, args: &ExportArgs, storage: &Options) -> Option<Self> {
        let is_compressed =
            path.extension().is_some_and(|extension| extension == "gz" || extension == "zst");
        let export = Self { path: path.to_owned(), args: args.clone(), storage: storage.clone() };
        (export.is_folder()
            || is_compressed
            || args.mode.is_some()
            || path.to_string_lossy().contains("://"))
        .then_some(export)
    }

    fn is_folder(&self) -> bool {
        let splits = |(key, _): &(String, String)| key.eq_ignore_ascii_case("maxRecordsPerFile");
        self.path.to_string_lossy().ends_with(std::path::is_separator)
            || self.path.is_dir()
            || self.args.partition_by.is_some()
            || self.args.mode == Some(SaveMode::Append)
            || self.args.options.iter().any(splits)
    }

    async fn save(&self, rows: Source, format: FileFormat) -> Result<()> {
        let (ExportArgs { mode, partition_by, options }, is_folder) =
            (self.args.clone(), self.is_folder());
        let mode =
            mode.unwrap_or(if is_folder { SaveMode::ErrorIfExists } else { SaveMode::Overwrite });
        let mut writer = FileWriter::new(rows)
            .format(format)
            .mode(mode)
            .option("singleFile", (!is_folder).to_string());
        writer =
            partition_by.into_iter().fold(writer, |writer, names| writer.partition_by(names.0));
        writer = options.into_iter().fold(writer, |writer, (key, value)| writer.option(key, value));
        writer.storage(self.storage.clone()).save(&self.path).await.map(drop)
    }
}

fn failed(path: &Path, error: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot write {}: {}", path.display(), error.kind()))
}

impl Output {
    /// Only the commands that have `export` arguments can write more than a local file.
    pub fn open(
        path: Option<PathBuf>,
        format: Option<Format>,
        export: Option<ExportArgs>,
        storage: &Options,
    ) -> Result<Self> {
        let path = path.filter(|path| path != Path::new("-"));
        let format = match format {
            None => path.as_deref().and_then(FileFormat::of_path),
            Some(Format::Table) => None,
            Some(Format::Csv) => Some(FileFormat::Csv),
            Some(Format::Tsv) => Some(FileFormat::Tsv),
            Some(Format::Text) => Some(FileFormat::Text),
            Some(Format::Json) => Some(FileFormat::Json),
            Some(Format::Parquet) => Some(FileFormat::Parquet),
            Some(Format::Arrow) => Some(FileFormat::Arrow),
        };
        let screen = if path.is_none() { Screen::of(&Term::stdout()) } else { Screen::default() };
        let (can_export, args) = (export.is_some(), export.unwrap_or_default());
        let export = path.as_deref().and_then(|path| Export::of(path, &args, storage));
        if export.is_some() && !can_export {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "only read and sql write to a folder, a URL or a compressed file",
            ));
        }
        if format.is_none() && (export.is_some() || !args.options.is_empty()) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "say what to write with --format csv, tsv, json, text, parquet or arrow",
            ));
        }
        let path = path.filter(|_| export.is_none());
        let mut output = Self {
            writer: Box::new(io::stdout()),
            format,
            pending: None,
            screen,
            options: args.options,
            export,
        };
        if screen.width.is_some() && output.is_binary() {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "this format is not text; send it to a file with -o FILE, or to a pipe",
            ));
        }
        if let Some(path) = path {
            output.writer = Box::new(output.create(&path).map_err(|error| failed(&path, error))?);
        }
        Ok(output)
    }

    /// For a report that is only to be looked at.
    pub fn of_notices() -> Self {
        let (format, pending, options, export) = Default::default();
        Self {
            writer: Box::new(io::stderr()),
            screen: Screen::of(&Term::stderr()),
            format,
            pending,
            options,
            export,
        }
    }

    pub fn screen(&self) -> Screen {
        self.screen
    }

    pub fn text(&mut self, text: &str) -> Result<()> {
        Ok(self.writer.write_all(text.as_bytes())?)
    }

    fn create(&mut self, path: &Path) -> io::Result<File> {
        let existing = fs::symlink_metadata(path).ok();
        // A device, a pipe or a link must stay what it is.
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return File::create(path);
        }
        let directory = std::path::absolute(path)?.parent().map(PathBuf::from).unwrap_or_default();
        let pending = tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
        existing
            .into_iter()
            .try_for_each(|metadata| pending.as_file().set_permissions(metadata.permissions()))?;
        self.pending.insert((pending, path.to_owned())).0.as_file().try_clone()
    }

    pub fn is_grid(&self) -> bool {
        self.format.is_none()
    }

    pub fn takes_one_result(&self) -> bool {
        self.is_binary() || self.export.is_some()
    }

    fn is_binary(&self) -> bool {
        matches!(self.format, Some(FileFormat::Parquet | FileFormat::Arrow))
    }

    /// Prints a stream that does not end, each batch as it comes.
    pub async fn follow(&mut self, mut batches: Batches) -> Result<()> {
        if self.pending.is_some() || self.format == Some(FileFormat::Parquet) {
            return Err(Error::new(
                ErrorKind::InvalidInput,
                "--follow never finishes a file; redirect standard output, in any format but parquet",
            ));
        }
        let mut printer = self.printer(batches.schema())?;
        while let Some(batch) = batches.try_next().await? {
            printer.write(&batch)?;
            match &mut printer {
                Printer::File(writer) => writer.flush()?,
                Printer::Grid(grid) => grid.flush()?,
            }
        }
        Ok(())
    }

    fn printer(&mut self, schema: SchemaRef) -> Result<Printer<impl Write>> {
        Ok(match self.format {
            Some(format) => Printer::File(BatchWriter::with_options(
                &mut self.writer,
                format,
                &schema,
                &self.options,
            )?),
            None => Printer::Grid(Grid::new(&mut self.writer, schema, self.screen, false)),
        })
    }

    pub async fn print(&mut self, mut batches: Batches) -> Result<()> {
        let progress = Progress::start("Reading");
        let count = progress.counter(None);
        if let Some((export, format)) = self.export.as_ref().zip(self.format) {
            return export.save(Source::from(batches).on_rows(count), format).await;
        }
        // Nothing is printed, not even a header, for a query that fails at once.
        let first = batches.try_next().await?;
        // Rows on the terminal are their own sign of progress.
        let _progress = self.screen.width.is_none().then_some(progress);
        let (printer, rest) = (self.printer(batches.schema())?, first.as_ref().map(|_| batches));
        let mut batches = stream::iter(first.map(Ok))
            .chain(stream::iter(rest).flatten())
            .inspect_ok(move |batch| count(batch.num_rows()));
        match printer {
            Printer::File(mut writer) => {
                writer.write_all(batches).await.and_then(|()| writer.finish())
            }
            Printer::Grid(mut grid) => {
                while let Some(batch) = batches.try_next().await? {
                    grid.write(&batch)?;
                }
                grid.flush()
            }
        }
    }

    /// Prints rows that tell of a table, for people with sizes and times as they write them.
    pub async fn report(&mut self, rows: RecordBatch) -> Result<()> {
        self.report_as(rows, |grid| grid.flush()).await
    }

    /// The same for a single row, for people as a line per column.
    pub async fn report_record(&mut self, record: RecordBatch) -> Result<()> {
        self.report_as(record, |grid| grid.flush_record()).await
    }

    async fn report_as(
        &mut self,
        rows: RecordBatch,
        flush: fn(&mut Grid<&mut Box<dyn Write + Send>>) -> Result<()>,
    ) -> Result<()> {
        if !self.is_grid() {
            return self.print(rows.into()).await;
        }
        let mut grid = Grid::new(&mut self.writer, rows.schema(), self.screen, true);
        grid.write(&rows).and_then(|()| flush(&mut grid))
    }

    pub fn finish(&mut self) -> Result<()> {
        self.writer.flush()?;
        let Some((pending, path)) = self.pending.take() else { return Ok(()) };
        pending.persist(&path).map(drop).map_err(|error| failed(&path, error.error))
    }
}

enum Printer<W: Write> {
    File(BatchWriter<W>),
    Grid(Grid<W>),
}

impl<W: Write> Printer<W> {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        match self {
            Self::File(writer) => writer.write(batch),
            Self::Grid(grid) => grid.write(batch),
        }
    }
}
