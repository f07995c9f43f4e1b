//! Batches in a temporary file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use parking_lot::Mutex;

use super::conform::batch_bytes;
use crate::error::{Error, ErrorKind, Result};

/// An unnamed temporary file, which the system removes even after a crash.
#[derive(Clone)]
pub(crate) struct SpillFile(Arc<Mutex<File>>);

/// A batch in a [`SpillFile`], which it keeps open.
#[derive(Clone)]
pub(crate) struct Spilled {
    file: SpillFile,
    offset: u64,
    length: u64,
}

fn spill_error(error: std::io::Error) -> Error {
    Error::wrap(ErrorKind::Io, error).context("cannot use a temporary file (TMPDIR chooses where)")
}

impl SpillFile {
    pub fn create() -> Result<Self> {
        Ok(Self(Arc::new(Mutex::new(tempfile::tempfile().map_err(spill_error)?))))
    }

    pub fn append(&self, batch: &RecordBatch) -> Result<Spilled> {
        let buffer = Vec::with_capacity(batch_bytes(batch) * 9 / 8 + 4096);
        let mut writer = StreamWriter::try_new(buffer, batch.schema_ref())?;
        writer.write(batch)?;
        let bytes = writer.into_inner()?;
        let mut file = self.0.lock();
        let offset =
            file.seek(SeekFrom::End(0)).and_then(|offset| file.write_all(&bytes).map(|()| offset));
        Ok(Spilled {
            file: self.clone(),
            offset: offset.map_err(spill_error)?,
            length: bytes.len() as u64,
        })
    }
}

impl Spilled {
    pub fn read(&self) -> Result<RecordBatch> {
        let mut file = self.file.0.lock();
        file.seek(SeekFrom::Start(self.offset)).map_err(spill_error)?;
        let batch =
            StreamReader::try_new((&mut *file).take(self.length), None)?.next().transpose()?;
        batch.ok_or_else(|| spill_error(std::io::ErrorKind::UnexpectedEof.into()))
    }
}
