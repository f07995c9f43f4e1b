//! What becomes of bad records: an error, a row with NULLs, or a line in the rejects file.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray, StringViewArray};
use arrow::compute::filter_record_batch;
use tempfile::NamedTempFile;

use super::pieces::{Piece, count_lines};
use super::records::{Fault, Span};
use crate::error::{Error, Result};
use crate::files::format::FileFormat;
use crate::files::read::dataset::{Request, named_batch};
use crate::files::read::inputs::Place;
use crate::files::read::options::Mode;
use crate::files::write::batch_writer::BatchWriter;

pub(super) struct BadRecord {
    pub row: usize,
    pub line: u64,
    pub reason: String,
    pub text: String,
}

/// The first fault of each row, in order. Where the mode cannot go past one, it is the error.
pub(super) fn of_faults(
    mut faults: Vec<Fault>,
    rows: &[Span],
    piece: &Piece,
    mode: Mode,
) -> Result<Vec<BadRecord>> {
    faults.sort_by_key(|fault| fault.row);
    let (mut records, mut counted, mut line) = (Vec::new(), 0, piece.first_line);
    for of_row in faults.chunk_by_mut(|a, b| a.row == b.row) {
        let (row, reason) = (of_row[0].row, std::mem::take(&mut of_row[0].reason));
        let text = rows[row].range();
        line += count_lines(&piece.text[std::mem::replace(&mut counted, text.start)..text.start]);
        match mode {
            Mode::FailFast => return Err(Error::invalid(format!("line {line}: {reason}"))),
            Mode::Permissive if of_row.iter().any(|fault| fault.is_unloadable) => {
                return Err(Error::invalid(format!(
                    "line {line}: {reason}; PERMISSIVE cannot leave a NOT NULL column empty, but DROPMALFORMED or rejects would skip the row"
                )));
            }
            _ => records.push(BadRecord { row, line, reason, text: piece.text[text].to_owned() }),
        }
    }
    Ok(records)
}

pub(super) fn dropped(batch: &RecordBatch, bad: &[BadRecord]) -> Result<RecordBatch> {
    let mut kept = vec![true; batch.num_rows()];
    bad.iter().for_each(|record| kept[record.row] = false);
    Ok(filter_record_batch(batch, &BooleanArray::from(kept))?)
}

/// The text of each bad record, and NULL for the good ones.
pub(super) fn corrupt_column(rows: usize, bad: &[BadRecord]) -> ArrayRef {
    let mut texts = vec![None; rows];
    bad.iter().for_each(|record| texts[record.row] = Some(record.text.as_str()));
    Arc::new(StringViewArray::from(texts))
}

/// Written beside its place, and moved there once all the input has been read.
pub(super) struct RejectsFile {
    path: PathBuf,
    pending: NamedTempFile,
    writer: BatchWriter<std::fs::File>,
}

fn rows(file: &str, records: &[BadRecord]) -> Result<RecordBatch> {
    let texts = |text: &dyn Fn(&BadRecord) -> String| {
        Arc::new(StringArray::from_iter_values(records.iter().map(text))) as ArrayRef
    };
    let lines =
        Arc::new(Int64Array::from_iter_values(records.iter().map(|record| record.line as i64)));
    let columns = vec![
        texts(&|_| file.to_owned()),
        lines,
        texts(&|record| record.reason.clone()),
        texts(&|record| record.text.clone()),
    ];
    named_batch(["file", "line", "reason", "raw"].into_iter(), columns, records.len())
}

fn failed(path: &Path, error: impl Into<Error>) -> Error {
    error.into().context(format_args!("the rejects file {}", path.display()))
}

impl RejectsFile {
    pub fn create(path: &Path, request: &Request) -> Result<Self> {
        let real = path.canonicalize().ok();
        let is_it = |place: &Place| {
            real.is_some()
                && matches!(place, Place::Disk(input) if input.canonicalize().ok() == real)
        };
        if request.inputs.iter().any(|input| is_it(&input.place)) {
            return Err(failed(
                path,
                Error::invalid("it is one of the inputs; save it somewhere else"),
            ));
        }
        if real.is_some_and(|real| !real.is_file()) {
            return Err(failed(path, Error::invalid("it must be a plain file")));
        }
        let create = || {
            let directory =
                std::path::absolute(path)?.parent().map(PathBuf::from).unwrap_or_default();
            let pending = tempfile::Builder::new()
                .make_in(directory, |path| std::fs::File::create_new(path))?;
            let format = FileFormat::of_path(path).unwrap_or(FileFormat::Csv);
            let writer =
                BatchWriter::new(pending.as_file().try_clone()?, format, &rows("", &[])?.schema())?;
            Ok::<_, Error>(Self { path: path.to_owned(), pending, writer })
        };
        create().map_err(|error| failed(path, error))
    }

    pub fn add(&mut self, file: &str, records: &[BadRecord]) -> Result<()> {
        self.writer.write(&rows(file, records)?).map_err(|error| failed(&self.path, error))
    }

    /// It is durable before the good rows are committed.
    pub fn finish(self) -> Result<()> {
        let Self { path, pending, writer } = self;
        writer.finish().map_err(|error| failed(&path, error))?;
        pending
            .as_file()
            .sync_all()
            .and_then(|()| pending.persist(&path).map_err(|refused| refused.error))
            .map(drop)
            .map_err(|error| failed(&path, error))
    }
}
