//! Where results go, and in what format.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use lakebed::arrow::array::RecordBatch;
use lakebed::arrow::datatypes::SchemaRef;
use lakebed::{BatchWriter, Batches, Error, ErrorKind, FileFormat, Result};
use tempfile::NamedTempFile;

use crate::args::Format;
use crate::grid::{self, Grid};
use crate::progress::Progress;

pub struct Output {
    writer: Box<dyn Write + Send>,
    /// `None` for the grid that people read.
    format: Option<FileFormat>,
    /// A file is written beside its place and then moved there, so a failure leaves the old one.
    pending: Option<(NamedTempFile, PathBuf)>,
    is_terminal: bool,
}

fn failed(path: &Path, error: io::Error) -> Error {
    Error::new(ErrorKind::Io, format!("cannot write {}: {}", path.display(), error.kind()))
}

impl Output {
    pub fn open(path: Option<PathBuf>, format: Option<Format>) -> Result<Self> {
        let path = path.filter(|path| path != Path::new("-"));
        if path.as_deref().and_then(Path::extension).is_some_and(|e| e == "gz" || e == "zst") {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "output is not compressed; pipe it through gzip or zstd",
            ));
        }
        let format = match format {
            None => path.as_deref().and_then(FileFormat::of_path),
            Some(Format::Table) => None,
            Some(Format::Csv) => Some(FileFormat::Csv),
            Some(Format::Json) => Some(FileFormat::Json),
            Some(Format::Parquet) => Some(FileFormat::Parquet),
            Some(Format::Arrow) => Some(FileFormat::Arrow),
        };
        let is_terminal = path.is_none() && io::stdout().is_terminal();
        let mut output =
            Self { writer: Box::new(io::stdout()), format, pending: None, is_terminal };
        if is_terminal && output.is_binary() {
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

    pub fn is_binary(&self) -> bool {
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
            Some(format) => Printer::File(BatchWriter::new(&mut self.writer, format, &schema)?),
            None => Printer::Grid(Grid::new(&mut self.writer, schema)),
        })
    }

    pub async fn print(&mut self, mut batches: Batches) -> Result<()> {
        let mut progress = Some(Progress::start("Reading"));
        let count = progress.as_ref().map(|progress| progress.counter(None));
        // Nothing is printed, not even a header, for a query that fails at once.
        let mut next = batches.try_next().await?;
        // Rows on the terminal are their own sign of progress.
        progress.take_if(|_| self.is_terminal);
        let mut printer = self.printer(batches.schema())?;
        while let Some(batch) = next {
            count.iter().for_each(|count| count(batch.num_rows()));
            printer.write(&batch)?;
            next = batches.try_next().await?;
        }
        match printer {
            Printer::File(writer) => writer.finish(),
            Printer::Grid(mut grid) => grid.flush(),
        }
    }

    /// Prints a single row, for people as a line per column.
    pub async fn print_record(&mut self, record: RecordBatch) -> Result<()> {
        match self.format {
            None => grid::write_record(&mut self.writer, &record),
            Some(_) => self.print(record.into()).await,
        }
    }

    pub fn finish(mut self) -> Result<()> {
        self.writer.flush()?;
        let Some((pending, path)) = self.pending else { return Ok(()) };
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
