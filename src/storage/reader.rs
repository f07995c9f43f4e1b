//! Byte ranges of one file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use object_store::GetOptions;
use object_store::path::Path;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use super::object::{FOOTER_PREFETCH_BYTES, Object, cut_short};
use super::{FileInfo, Stamp, Storage};
use crate::error::{Error, Result};

/// Sending this much takes a store about as long as answering one more request.
const SMALL_FILE_BYTES: u64 = 2 << 20;

#[derive(Clone)]
enum Handle {
    /// Held open, so the file stays readable if it is deleted or replaced.
    Local(Arc<Mutex<File>>),
    Object(Arc<Object>),
}

#[derive(Clone)]
pub(crate) struct RangeReader {
    handle: Handle,
    size: u64,
}

impl Storage {
    pub fn reader(&self, path: &Path, size: u64) -> Result<RangeReader> {
        Ok(RangeReader { handle: self.handle(path)?, size })
    }

    fn handle(&self, path: &Path) -> Result<Handle> {
        Ok(match self.on_disk(path)? {
            Some(path) => Handle::Local(Arc::new(Mutex::new(File::open(path)?))),
            None => self.object(path.clone(), None, Bytes::new()),
        })
    }

    fn object(&self, path: Path, stamp: Stamp, start: Bytes) -> Handle {
        Handle::Object(Arc::new(Object::new(self.store.clone(), path, stamp, start)))
    }

    /// Opens a file of unknown size. From a store, its start comes with its size.
    pub async fn open(&self, uri: &str) -> Result<(RangeReader, Stamp)> {
        let path = self.locate(uri)?;
        if let Some(path) = self.on_disk(&path)? {
            let file = File::open(path)?;
            let FileInfo { size, stamp, .. } = FileInfo::local(&file.metadata()?)?;
            return Ok((
                RangeReader { handle: Handle::Local(Arc::new(Mutex::new(file))), size },
                stamp,
            ));
        }
        let found = match self
            .store
            .get_opts(&path, GetOptions::new().with_range(Some(0..SMALL_FILE_BYTES)))
            .await
        {
            // An empty file has no range to give.
            Err(object_store::Error::Generic { .. })
                if self.info(uri).await.is_ok_and(|info| info.size == 0) =>
            {
                return Err(cut_short());
            }
            found => found?,
        };
        let FileInfo { size, stamp, .. } = found.meta.clone().into();
        let start = found.bytes().await?;

        Ok((RangeReader { handle: self.object(path, stamp.clone(), start), size }, stamp))
    }

    /// All of `range`, from a file of unknown size.
    pub async fn read_range(&self, uri: &str, range: Range<u64>) -> Result<Bytes> {
        Ok(self.handle(&self.locate(uri)?)?.read(&[range]).await?.remove(0))
    }
}

impl Handle {
    async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let mut file = match self {
            Self::Local(file) => file.lock(),
            Self::Object(object) => return object.read(ranges).await,
        };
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

impl RangeReader {
    /// Whether the request for its footer brings all of it.
    pub fn comes_whole(&self) -> bool {
        self.size <= FOOTER_PREFETCH_BYTES
    }

    /// Starts that request. If it fails, the read that needs it asks again.
    #[cfg(feature = "engine")]
    pub fn prefetch(&self) {
        if let (Handle::Object(object), size) = (self.handle.clone(), self.size) {
            tokio::spawn(async move { object.hold_end(size).await });
        }
    }

    pub async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(cut_short());
        }
        if let Handle::Object(object) = &self.handle
            && self.comes_whole()
        {
            object.hold_end(self.size).await?;
        }
        self.handle.read(ranges).await
    }
}

pub(crate) fn external(error: Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}

impl AsyncFileReader for RangeReader {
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
        Box::pin(async move {
            let size = self.size;
            if let Handle::Object(object) = &self.handle {
                object.hold_end(size).await.map_err(external)?;
            }
            let reader = ParquetMetaDataReader::new().with_arrow_reader_options(options);
            Ok(Arc::new(reader.load_and_finish(self, size).await?))
        })
    }
}
