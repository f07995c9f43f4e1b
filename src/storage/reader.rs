//! Byte ranges of one file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use object_store::ObjectStore;
use object_store::path::Path;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::Storage;
use crate::error::{Error, Result};

/// Enough for most footers, so that a store is asked once.
const FOOTER_PREFETCH_BYTES: usize = 256 << 10;

#[derive(Clone)]
enum Handle {
    /// Held open, so the file stays readable if it is deleted or replaced.
    Local(Arc<Mutex<File>>),
    Object(Arc<dyn ObjectStore>, Path),
}

#[derive(Clone)]
pub(crate) struct FileReader {
    handle: Handle,
    size: u64,
}

impl Storage {
    pub fn reader(&self, path: &Path, size: u64) -> Result<FileReader> {
        let handle = match self.on_disk(path)? {
            Some(path) => Handle::Local(Arc::new(Mutex::new(File::open(path)?))),
            None => Handle::Object(self.store.clone(), path.clone()),
        };
        Ok(FileReader { handle, size })
    }

    /// All of `range`, from a file of unknown size.
    pub async fn read_range(&self, uri: &str, range: Range<u64>) -> Result<Bytes> {
        Ok(self.reader(&self.locate(uri)?, range.end)?.read(&[range]).await?.remove(0))
    }
}

impl FileReader {
    async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let cut_short = || Error::corrupt("the file is shorter than its metadata says");
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(cut_short());
        }
        let file = match &self.handle {
            Handle::Local(file) => file,
            Handle::Object(store, path) => return Ok(store.get_ranges(path, ranges).await?),
        };
        let mut file = file.lock();
        let read = |range: &Range<u64>| {
            let length = range.end - range.start;
            let mut bytes = Vec::with_capacity(length as usize);
            file.seek(SeekFrom::Start(range.start))?;
            let found = (&mut *file).take(length).read_to_end(&mut bytes)?;
            if found as u64 == length { Ok(bytes.into()) } else { Err(cut_short()) }
        };
        ranges.iter().map(read).collect()
    }
}

pub(crate) fn external(error: Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}

impl AsyncFileReader for FileReader {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        Box::pin(async move { Ok(self.read(&[range]).await.map_err(external)?.remove(0)) })
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        Box::pin(async move { self.read(&ranges).await.map_err(external) })
    }

    fn get_metadata<'a>(
        &'a mut self,
        options: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let size = self.size;
        let prefetch = matches!(self.handle, Handle::Object(..)).then_some(FOOTER_PREFETCH_BYTES);
        let reader = ParquetMetaDataReader::new()
            .with_arrow_reader_options(options)
            .with_prefetch_hint(prefetch);
        Box::pin(async move { Ok(Arc::new(reader.load_and_finish(self, size).await?)) })
    }
}
