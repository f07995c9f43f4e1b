//! Byte ranges of one file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use object_store::path::Path;
use object_store::{GetOptions, OBJECT_STORE_COALESCE_DEFAULT, ObjectStore, coalesce_ranges};
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use tokio::sync::OnceCell;

use super::{FileInfo, Stamp, Storage};
use crate::error::{Error, Result};

/// Enough for most footers with their page index, so that a store is asked once.
const FOOTER_PREFETCH_BYTES: u64 = 512 << 10;
/// Sending this much takes a store about as long as answering one more request.
const SMALL_FILE_BYTES: u64 = 2 << 20;

#[derive(Clone)]
enum Handle {
    /// Held open, so the file stays readable if it is deleted or replaced.
    Local(Arc<Mutex<File>>),
    Object(Arc<Object>),
}

struct Object {
    store: Arc<dyn ObjectStore>,
    path: Path,
    /// If it is known, reads fail once another file has taken the name.
    stamp: Stamp,
    /// Bytes that came with an earlier request, and where they start.
    held: OnceCell<(u64, Bytes)>,
}

impl Object {
    fn held(&self, range: &Range<u64>) -> Option<Bytes> {
        let (start, bytes) = self.held.get()?;
        let within = range.start.checked_sub(*start)? as usize..(range.end - start) as usize;
        (within.end <= bytes.len()).then(|| bytes.slice(within))
    }

    async fn fetch(&self, range: Range<u64>) -> Result<Bytes> {
        let options = GetOptions::new().with_range(Some(range)).with_if_match(self.stamp.clone());
        match self.store.get_opts(&self.path, options).await {
            Err(object_store::Error::Precondition { .. }) => {
                Err(Error::corrupt("it was replaced while it was read"))
            }
            found => Ok(found?.bytes().await?),
        }
    }

    /// Fetches the end of the file, unless that is at hand or on its way.
    async fn hold_end(&self, size: u64) -> Result<()> {
        let start = size.saturating_sub(FOOTER_PREFETCH_BYTES);
        let fetch = || async {
            Ok((start, if size == 0 { Bytes::new() } else { self.fetch(start..size).await? }))
        };
        self.held.get_or_try_init(fetch).await.map(drop)
    }

    /// Ranges that lie close together take one request, and the requests run at once.
    async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let at_hand =
            |range: &Range<u64>| self.held(range).or_else(|| range.is_empty().then(Bytes::new));
        let missing: Vec<_> =
            ranges.iter().filter(|range| at_hand(range).is_none()).cloned().collect();
        let fetch = |range: Range<u64>| async move {
            let (length, bytes) = (range.end - range.start, self.fetch(range).await?);
            if bytes.len() as u64 == length { Ok(bytes) } else { Err(cut_short()) }
        };
        let mut fetched = missing
            .iter()
            .zip(coalesce_ranges(&missing, fetch, OBJECT_STORE_COALESCE_DEFAULT).await?)
            .peekable();
        let next = |range| {
            fetched
                .next_if(|(asked, _)| *asked == range)
                .map(|(_, bytes)| bytes)
                .or_else(|| at_hand(range))
        };
        ranges.iter().map(next).collect::<Option<_>>().ok_or_else(cut_short)
    }
}

fn cut_short() -> Error {
    Error::corrupt("the file is shorter than its metadata says")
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
            None => self.object(path.clone(), None, OnceCell::new()),
        };
        Ok(FileReader { handle, size })
    }

    fn object(&self, path: Path, stamp: Stamp, held: OnceCell<(u64, Bytes)>) -> Handle {
        Handle::Object(Arc::new(Object { store: self.store.clone(), path, stamp, held }))
    }

    /// Opens a file of unknown size. From a store, a small one comes whole with its size.
    pub async fn open(&self, uri: &str) -> Result<(FileReader, Stamp)> {
        let path = self.locate(uri)?;
        if let Some(path) = self.on_disk(&path)? {
            let file = File::open(path)?;
            let FileInfo { size, stamp, .. } = FileInfo::local(&file.metadata()?)?;
            return Ok((
                FileReader { handle: Handle::Local(Arc::new(Mutex::new(file))), size },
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
        let held =
            if start.len() as u64 == size { OnceCell::from((0, start)) } else { OnceCell::new() };
        Ok((FileReader { handle: self.object(path, stamp.clone(), held), size }, stamp))
    }

    /// All of `range`, from a file of unknown size.
    pub async fn read_range(&self, uri: &str, range: Range<u64>) -> Result<Bytes> {
        let reader = self.reader(&self.locate(uri)?, range.end)?;
        let ranges = [range];
        Ok(match &reader.handle {
            Handle::Object(object) => object.read(&ranges).await?,
            Handle::Local(_) => reader.read(&ranges).await?,
        }
        .remove(0))
    }
}

impl FileReader {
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

    async fn read(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.size) {
            return Err(cut_short());
        }
        let file = match &self.handle {
            Handle::Local(file) => file,
            Handle::Object(object) => {
                if self.comes_whole() {
                    object.hold_end(self.size).await?;
                }
                return object.read(ranges).await;
            }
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
